"""Calls a student's Python from a test, while their code runs in a sandbox of its own.

    words = as_student.load("words")
    assert words.count("a a") == {"a": 2}

This package is copied into sandboxes, so it uses only the standard library of Python 3.9.
"""

from __future__ import annotations

import builtins
import contextlib
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import values

__all__ = ["StudentError", "load"]

_REPLY_BYTES = 16 * 2**20
_FOLDER = Path(__file__).parent.parent
_START = f"import sys; sys.path.append({str(_FOLDER)!r}); import as_student.child as c; c.main()"
_ENDINGS = {
    124: "passed its time limit",
    134: "aborted",
    137: "passed its memory or disk limit",
    139: "crashed with a segmentation fault",
}


class StudentError(Exception):
    """The student's process ended or made no sense. Also the cause of what their code raises."""


class _Process:
    latest: _Process | None = None

    def __init__(self, options: list[str]) -> None:
        command = [str(_FOLDER / "as-student"), *options, "python3", "-I", "-c", _START]
        self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._ending = ""

    def ask(self, action: str, *arguments: Any) -> Any:
        __tracebackhide__ = True  # for pytest
        request = [action, values.encode(arguments, self._number_of)]
        reply = self._exchange(json.dumps(request).encode() + b"\n")
        try:
            answer = json.loads(reply)
            sys.stdout.write(answer["printed"])
            if "raised" not in answer:
                result, *changed = values.decode(answer["result"], lambda it: _Proxy(self, it))
                if action == "call":
                    _update([*arguments[1], *arguments[2].values()], changed)
                return result
            error = _rebuilt(answer["raised"], answer["message"])
            error.__cause__ = StudentError(str(answer["traceback"]))
        except Exception:  # their code can write anything in the reply's place
            error = StudentError(self.end("sent something that is not a result"))
        raise error

    def _exchange(self, request: bytes) -> bytes:
        __tracebackhide__ = True
        assert self._child.stdin
        assert self._child.stdout
        if self._ending:
            raise StudentError(self._ending)
        with contextlib.suppress(BrokenPipeError):
            self._child.stdin.write(request)
            self._child.stdin.flush()
        reply: bytes = self._child.stdout.readline(_REPLY_BYTES)
        if len(reply) == _REPLY_BYTES:
            raise StudentError(self.end(f"gave more than {_REPLY_BYTES >> 20} MiB"))
        if not reply.endswith(b"\n"):
            code = self._child.wait()
            raise StudentError(self.end(_ENDINGS.get(code, f"exited with code {code}")))
        return reply

    def end(self, why: str) -> str:
        if not self._ending:
            self._ending = f"the student's code {why}"
            self._child.kill()
            self._child.communicate()
        return self._ending

    def _number_of(self, value: Any) -> int:
        if isinstance(value, _Proxy) and value._as_student[0] is self:
            return value._as_student[1]
        raise TypeError(f"a {type(value).__name__} can't be sent to this student's process")


class _Proxy:
    """An object in the student's process. It equals only itself, whatever their class says."""

    _as_student: tuple[_Process, int]

    def __init__(self, process: _Process, number: int) -> None:
        vars(self)["_as_student"] = (process, number)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Proxy) and self._as_student == other._as_student

    def __hash__(self) -> int:
        return hash(self._as_student)

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        __tracebackhide__ = True
        return self._as_student[0].ask("call", self, positional, named)

    def __iter__(self) -> Iterator[Any]:
        yield from self._as_student[0].ask("list", self)


def _forwarding(action: str) -> Any:
    def method(self: _Proxy, *arguments: Any) -> Any:
        __tracebackhide__ = True
        return self._as_student[0].ask(action, self, *arguments)

    return method


for _action in values.FORWARDED:
    setattr(_Proxy, f"__{_action}__", _forwarding(_action))


def _update(arguments: list[Any], changed: list[Any]) -> None:
    """What the call did to the lists, dicts and sets that it was given."""
    for index, ours in enumerate(arguments):
        theirs = changed[index]
        if isinstance(ours, list) and ours != theirs:
            ours[:] = theirs
        elif isinstance(ours, (dict, set)) and ours != theirs:
            ours.clear()
            ours.update(theirs)


def _rebuilt(class_names: list[str], message: str) -> Exception:
    """The nearest built-in exception, but never one that would end the tests, as `SystemExit`."""
    for name in class_names:
        kind = getattr(builtins, name, None)
        if isinstance(kind, type) and issubclass(kind, Exception):
            with contextlib.suppress(TypeError):  # it takes more than a message
                return kind(str(message))
    return StudentError(f"the student's code raised {class_names[0]}: {message}")


def load(name: str, *, timeout: float | None = None, memory: str | None = None) -> Any:
    """Import a student's module in a new process, and end the process of the last `load`.

    `timeout` is in seconds, for that process's whole life. `memory` is a size such as "64m".
    """
    __tracebackhide__ = True
    if _Process.latest:
        _Process.latest.end("was ended by a later load")
    limits = {"timeout": timeout, "memory": memory}
    _Process.latest = _Process([f"--{key}={value}" for key, value in limits.items() if value])
    return _Process.latest.ask("import", name)
