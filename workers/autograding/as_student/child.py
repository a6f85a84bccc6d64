"""The student's side of `as_student.load`: does what each line asks, and answers with a line."""

from __future__ import annotations

import builtins
import contextlib
import importlib
import io
import json
import operator
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

from . import values

_PRINTED_CHARACTERS = 1_000_000
_objects: dict[int, Any] = {}  # those that the test has been told of


def main() -> None:
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.path.insert(0, "/job")
    for line in requests:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            reply = _answer(*json.loads(line))
        reply["printed"] = printed.getvalue()[:_PRINTED_CHARACTERS]
        print(json.dumps(reply), file=replies, flush=True)


def _answer(action: str, arguments: Any) -> dict[str, Any]:
    try:
        given = values.decode(arguments, _objects.__getitem__)
        if action == "call":
            function, positional, named = given
            results = [function(*positional, **named), *positional, *named.values()]
        else:
            results = [_function_for(action)(*given)]
        return {"result": values.encode(results, _number_of)}
    except BaseException as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if frame.filename.startswith("/job/")]
        lines = traceback.format_list(theirs) + traceback.format_exception_only(type(error), error)
        kinds = [kind.__name__ for kind in type(error).__mro__]
        return {"raised": kinds, "message": str(error), "traceback": "\n" + "".join(lines)}


def _function_for(action: str) -> Callable[..., Any]:
    if action == "import":
        return importlib.import_module
    function: Callable[..., Any] = getattr(builtins, action, None) or getattr(operator, action)
    return function


def _number_of(value: Any) -> int:
    _objects[id(value)] = value
    return id(value)
