"""A model's output as a protocol needs it. A Python model's may be anything, so it is checked."""

import json
import math
from typing import Any

from callboard.common.errors import PredictionFailed
from callboard.common.text import quoted
from callboard.common.wording import counted

Vector = list[float | None]  # `None` is JSON's stand-in for NaN

_NUMBERS = {float, int}
_LARGEST_FLOAT32 = 3.4028235e38


def vectors(body: bytes, count: int) -> list[Vector]:
    rows: list[Vector] = _one_for_each(body, count, "vector")
    if not all(_is_vector(row) and len(row) == len(rows[0]) for row in rows):
        raise _misfit(body, count, "vector")
    return rows


def scores(body: bytes, count: int) -> list[float]:
    found: list[float] = _one_for_each(body, count, "score")
    if not _is_vector(found) or None in found:
        raise _misfit(body, count, "score")
    return found


def normalized(vector: Vector) -> Vector:
    length = math.hypot(*filter(None, vector)) or 1
    return [number and number / length for number in vector]


def sigmoid(logit: float) -> float:
    small = math.exp(-abs(logit))  # the other sign would overflow
    return (1 if logit >= 0 else small) / (1 + small)


def _one_for_each(body: bytes, count: int, what: str) -> list[Any]:
    output = json.loads(body)
    if isinstance(output, dict) and len(output) == 1:  # as in `{"embeddings": [...]}`
        (output,) = output.values()
    if not isinstance(output, list) or len(output) != count:
        raise _misfit(body, count, what)
    return output


def _is_vector(row: object) -> bool:
    if not isinstance(row, list) or not row or not set(map(type, row)) <= _NUMBERS | {type(None)}:
        return False
    return max(map(abs, filter(None, row)), default=0) <= _LARGEST_FLOAT32


def _misfit(body: bytes, count: int, what: str) -> PredictionFailed:
    return PredictionFailed(
        f"this call needs a list of {counted(count, what)}, one for each text, but the model "
        f"gave {quoted(body[:400].decode(errors='replace'))}"
    )
