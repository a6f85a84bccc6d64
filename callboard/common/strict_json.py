"""Parsing JSON from outside: no NaN or infinity, and no nesting deep enough to overflow a stack."""

import json
import math
from typing import Any

from callboard.common import limits
from callboard.common.errors import Invalid


class MalformedJson(Invalid):
    """The body is not JSON at all, which some protocols word in their own way."""


def parse_json(body: bytes | str) -> Any:
    try:
        value = json.loads(body, parse_constant=_refuse_constant)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise MalformedJson(f"the body is not valid JSON: {error}") from None
    _check(value)
    return value


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number")


def _check(value: Any) -> None:
    level = [value]
    for _ in range(limits.JSON_DEPTH + 1):
        if math.inf in level or -math.inf in level:  # as `1e400` is read
            raise Invalid("the body's JSON has a number that is too large")
        nested = [item for item in level if isinstance(item, dict | list)]
        if not nested:
            return
        level = [child for it in nested for child in (it.values() if isinstance(it, dict) else it)]
    raise _too_deep()


def _too_deep() -> Invalid:
    return Invalid(f"the body's JSON is nested more than {limits.JSON_DEPTH} deep")
