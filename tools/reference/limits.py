"""The page of limits, from the constants in `callboard.common.limits` and the comments on them."""

import inspect
import re
from collections.abc import Iterator

from callboard.common import limits
from tools.reference import markdown

_INTRODUCTION = """\
These limits are fixed. Each value is a maximum unless its row says otherwise. What an operator can
change is in [Settings](settings.md)."""

_HEADING = re.compile(r"^# --- (.+) ---\n", re.MULTILINE)
_COMMENT = r"((?:# .*\n)*)"
_LIMIT = re.compile(rf"^{_COMMENT}([A-Z_0-9]+) = ", re.MULTILINE)

# The end of a limit's name, and its units from the largest down.
_CHARACTERS = {"character": 1}
_UNITS = {
    "BYTES": {"TiB": 2**40, "GiB": 2**30, "MiB": 2**20, "KiB": 2**10, "byte": 1},
    "SECONDS": {"day": 86_400, "hour": 3600, "minute": 60, "second": 1},
    "HOURS": {"hour": 1},
    "DAYS": {"day": 1},
    "YEARS": {"year": 1},
    "LENGTH": _CHARACTERS,
    "CHARACTERS": _CHARACTERS,
}


def page() -> str:
    _, *parts = _HEADING.split(inspect.getsource(limits))
    blocks = [_INTRODUCTION]
    for heading, source in zip(parts[::2], parts[1::2], strict=True):
        blocks.append(f"## {heading}")
        blocks.append(markdown.table(["Limit", "Value"], rows(source)))
        if note := _sentences(source.partition("\n\n")[0] if source.startswith("#") else ""):
            blocks.append(note)
    return markdown.document("Limits", "callboard/common/limits.py", blocks)


def rows(source: str) -> Iterator[list[str]]:
    for comment, name in _LIMIT.findall(source):
        if not comment:
            raise ValueError(f"limits.{name} needs a comment above it, for the manual")
        yield [_sentences(comment), with_unit(name, getattr(limits, name))]


def with_unit(name: str, value: int) -> str:
    """In the largest unit that gives a whole number, so that nothing is rounded."""
    for unit, size in _UNITS.get(name.rpartition("_")[2], {}).items():
        if value % size == 0:
            plural = "" if value == size or unit.endswith("iB") else "s"
            return f"{value // size:,} {unit}{plural}"
    return f"{value:,}"


def _sentences(comment: str) -> str:
    return markdown.prose(re.sub(r"^# ", "", comment, flags=re.MULTILINE))
