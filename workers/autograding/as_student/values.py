"""Python's plain values as JSON. Unlike unpickling, reading them runs none of the sender's code."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

# What an object that stays with the student does there, as its `__NAME__` or the built-in would.
FORWARDED = (
    *("getattr", "setattr", "getitem", "setitem", "delitem", "contains"),
    *("len", "next", "bool", "str", "repr", "add", "sub", "mul", "truediv", "neg"),
    *("lt", "le", "gt", "ge"),
)
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}


def encode(value: Any, number_of: Callable[[Any], int]) -> Any:
    """A subclass goes as its plain base. Any other object goes as its number."""
    if value is None or isinstance(value, (bool, float, str)):
        return value
    if isinstance(value, numbers.Integral):  # NumPy's too
        return ["int", hex(int(value))]  # Python refuses to read long ones in decimal
    if isinstance(value, (bytes, bytearray)):
        return ["bytes", value.hex()]
    if isinstance(value, complex):
        return ["complex", [value.real, value.imag]]
    if isinstance(value, dict):
        return ["dict", [encode(item, number_of) for item in value.items()]]
    for name, kind in _COLLECTIONS.items():
        if isinstance(value, kind):
            return [name, [encode(item, number_of) for item in value]]
    return ["object", number_of(value)]


def decode(data: Any, object_of: Callable[[int], Any]) -> Any:
    if not isinstance(data, list):
        return data
    kind, content = data
    if kind == "int":
        return int(content, 16)
    if kind == "bytes":
        return bytes.fromhex(content)
    if kind == "complex":
        return complex(*content)
    if kind == "object":
        return object_of(int(content))
    items = [decode(item, object_of) for item in content]
    return dict(items) if kind == "dict" else _COLLECTIONS[kind](items)
