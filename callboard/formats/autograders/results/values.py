"""The loosely typed values that autograders write."""

import json
from typing import Any

from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.errors import Invalid, TooLarge
from callboard.common.text import quoted


def json_object(data: bytes | str) -> Json:
    # A student's stray byte or control character in a message must not cost them the score.
    text = data.decode("utf-8-sig", "replace") if isinstance(data, bytes) else data
    if not text.strip():
        raise Invalid("it is empty")
    try:
        value = json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"it is not JSON: {error}") from None
    if not isinstance(value, dict):
        raise Invalid("it is not a JSON object")
    return value


def objects(value: Any, what: str) -> list[Json]:
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise Invalid(f"{what} must be a list of objects")
    check_count(len(value))
    return value


def check_count(tests: int) -> None:
    if tests > limits.REPORTED_TESTS:
        raise TooLarge(f"the results have more than the limit of {limits.REPORTED_TESTS} tests")


def points(value: Any, what: str) -> float | None:
    """A finite number, which some libraries write as a string."""
    if value is None:
        return None
    try:
        if not isinstance(value, bool) and abs(number := float(value)) <= limits.POINTS:
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise Invalid(f"{what} must be a number, not {quoted(text(value))}")


def text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(str, value))
    return "" if value is None else str(value)


def paragraphs(*values: Any) -> str:
    return "\n".join(filter(None, map(text, values)))


def total(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def earned_all(score: float | None, max_score: float | None) -> bool | None:
    return None if score is None or max_score is None else score >= max_score
