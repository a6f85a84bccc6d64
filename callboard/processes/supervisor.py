"""Child processes that are restarted when they exit, and never outlive their parent."""

import contextlib
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from callboard.processes import die_with_parent

log = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 10.0
STEADY_SECONDS = 10.0  # a child that ran this long is not in a crash loop

# A child dies with the thread that started it, so that thread must last.
_lasting_thread = ThreadPoolExecutor(1, "spawner")


def python_module(module: str, *arguments: object) -> list[str]:
    """A command line for one of our modules. `-P` keeps the cwd's `tasks.py` from shadowing it."""
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


def dying_with_parent(argv: Sequence[str]) -> list[str]:
    """The same command, made to die with the thread that starts it."""
    return [sys.executable, "-I", "-S", die_with_parent.__file__, str(os.getpid()), *argv]


class Child:
    """One supervised process. `env` replaces the environment; `output` is a file to append to."""

    def __init__(
        self,
        name: str,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        output: Path | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.name = name
        self.argv = list(argv)
        self.env = env
        self.cwd = cwd
        self.output = output
        self._clock = clock
        self._process: subprocess.Popen[bytes] | None = None
        self._wanted = False
        self._started_at = 0.0
        self._pause = 0.0
        self._restart_at: float | None = None

    @property
    def pid(self) -> int | None:
        """`None` while it is not running."""
        return self._process.pid if self._process and self._process.poll() is None else None

    @property
    def exit_status(self) -> int | None:
        """Of its latest start, once that has ended; negative for a signal."""
        return self._process.poll() if self._process else None

    def start(self) -> None:
        """Does nothing to a child that is running."""
        self._wanted = True
        if self.pid is not None:
            return
        self._started_at, self._restart_at = self._clock(), None
        if threading.current_thread() is threading.main_thread():
            self._spawn()
        else:
            _lasting_thread.submit(self._spawn).result()

    def tend(self) -> bool:
        """Restart the child if it has exited and its pause is over. Says whether it did."""
        if not self._wanted or self.pid is not None:
            return False
        if self._restart_at is None:
            self._restart_at = self._plan_restart()
        if self._clock() < self._restart_at:
            return False
        try:
            self.start()
        except OSError as error:  # out of memory or processes, perhaps only for now
            log.error("child.not_started", extra={"child": self.name, "error": error})
            return False
        return True

    def signal(self, number: int) -> None:
        if self._process:
            self._process.send_signal(number)

    def ask_to_stop(self) -> None:
        """Send SIGTERM without waiting. The child is not restarted."""
        if self._wanted:
            self._wanted = False
            self.signal(signal.SIGTERM)
            self.signal(signal.SIGCONT)

    def stop(self, timeout: float = 10) -> None:
        """SIGTERM, and SIGKILL if it is still there after `timeout` seconds."""
        self.ask_to_stop()
        try:
            if self._process:
                self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            log.warning("child.killed", extra={"child": self.name})
            self.kill()

    def kill(self) -> None:
        """SIGKILL. The child is not restarted."""
        self._wanted = False
        if self._process:
            self._process.kill()
            self._process.wait()

    def _spawn(self) -> None:
        with self.output.open("ab") if self.output else contextlib.nullcontext() as output:
            self._process = subprocess.Popen(
                dying_with_parent(self.argv),
                env=self.env,
                cwd=self.cwd,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,  # Ctrl-C reaches the parent alone, which stops in order
            )

    def _plan_restart(self) -> float:
        now = self._clock()
        if now - self._started_at >= STEADY_SECONDS:
            self._pause = 0.0
        else:
            self._pause = min(max(2 * self._pause, FIRST_PAUSE_SECONDS), LONGEST_PAUSE_SECONDS)
        fields = {"child": self.name, "status": self.exit_status, "restart_in": self._pause}
        log.warning("child.exited", extra=fields)
        return now + self._pause


def stop_all(children: Iterable[Child], timeout: float = 10) -> None:
    """Stop children side by side, within one `timeout`."""
    stopping = list(children)
    deadline = time.monotonic() + timeout
    for child in stopping:
        child.ask_to_stop()
    for child in stopping:
        child.stop(max(0, deadline - time.monotonic()))
