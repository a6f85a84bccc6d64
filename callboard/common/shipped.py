"""Files from the top of the repository that a wheel carries inside the package."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]


def shipped(name: str) -> Path:
    return _PACKAGE / name if (_PACKAGE / name).exists() else _PACKAGE.parent / name
