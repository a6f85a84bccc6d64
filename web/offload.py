"""Runs a slow rule in another process, while this one goes on answering.

A thread would not do: it would hold the GIL, which the event loop needs after every system call.
"""

import contextlib
import importlib
import os
import pickle
import subprocess
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Generic, TypeVar, cast

from callboard.common import limits
from callboard.common.errors import Unavailable
from callboard.processes.supervisor import python_module
from callboard.store import Store

T = TypeVar("T")

_IDLE_SECONDS = 300


@dataclass(frozen=True)
class Call(Generic[T]):
    """A rule, with every argument but the store."""

    rule: Callable[..., T]
    args: tuple[object, ...]
    kwargs: dict[str, object]

    def __call__(self, store: Store) -> T:
        return self.rule(store, *self.args, **self.kwargs)


class Pool:
    """Processes that start when they are needed, and end when they have been idle for a while.

    A start takes a second, so a call that causes one takes whichever process is free first.
    """

    def __init__(self) -> None:
        self._turns = threading.Semaphore(limits.OFFLOAD_PROCESSES)
        self._freed = threading.Condition()
        self._idle: dict[_Process, threading.Timer] = {}
        self._spare = 0  # the processes that are idle or starting, less the calls that await one

    def run(self, call: Call[T]) -> T:
        """Gives what `call` gives with that process's store, or raises what it raises."""
        request = pickle.dumps(call)
        with self._turns:
            process = self._take()
            try:
                value, error = process.exchange(request)
            except BaseException:
                process.end()
                raise
            with self._freed:
                self._spare += 1
                self._free(process)
        if error:
            raise error
        return cast(T, value)

    def _take(self) -> "_Process":
        with self._freed:
            if self._spare:
                self._spare -= 1
            else:
                threading.Thread(target=self._warm_up, args=[_Process()], daemon=True).start()
            self._freed.wait_for(lambda: self._idle)
            process, timer = self._idle.popitem()  # the last used, so that the others may retire
        timer.cancel()
        if process.is_alive:
            return process
        process.end()
        return _Process()

    def _warm_up(self, process: "_Process") -> None:
        try:
            process.exchange(pickle.dumps(Call(_load_rules, (), {})))
        except Unavailable:
            process.end()  # whoever takes it starts another, and hears if that dies too
        finally:
            self._free(process)

    def _free(self, process: "_Process") -> None:
        with self._freed:
            self._idle[process] = timer = threading.Timer(_IDLE_SECONDS, self._retire, [process])
            timer.daemon = True
            timer.start()
            self._freed.notify()

    def _retire(self, process: "_Process") -> None:
        with self._freed:
            if not self._spare or process not in self._idle:
                return
            del self._idle[process]
            self._spare -= 1
        process.end()


def _load_rules(_: Store) -> None:
    importlib.import_module("web.offloaded")


class _Process:
    def __init__(self) -> None:
        self._child = subprocess.Popen(
            python_module("web.offload_process", os.getpid(), tempfile.gettempdir()),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for web, which lets its requests finish
        )
        self._requests = cast(IO[bytes], self._child.stdin)
        self._replies = cast(IO[bytes], self._child.stdout)

    @property
    def is_alive(self) -> bool:
        return self._child.poll() is None

    def exchange(self, request: bytes) -> tuple[object, Exception | None]:
        try:
            self._requests.write(request)
            self._requests.flush()
            value, error = pickle.load(self._replies)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise Unavailable("the server's process for this request died; try again") from None
        return value, error

    def end(self) -> None:
        self._child.kill()
        self._child.wait()
        self._replies.close()
        with contextlib.suppress(BrokenPipeError):
            self._requests.close()
