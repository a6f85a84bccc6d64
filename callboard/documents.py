"""Dataclasses as documents."""

from dataclasses import is_dataclass
from typing import Any

_LEAVES = frozenset({str, int, float, bool, type(None)})


def plain(value: Any) -> Any:
    """Like `dataclasses.asdict`, whose deep copy of every time and word costs a heartbeat dear."""
    if type(value) in _LEAVES:
        return value
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    return plain(vars(value)) if is_dataclass(value) else value
