"""One running bwrap: its start, its output, and the certain end of all that it started."""

import contextlib
import ctypes
import json
import os
import select
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from workers.sandbox.bwrap_command import SYSTEM_PATH, Command
from workers.sandbox.endings import Ending, HostFault, Stopped, one_line
from workers.sandbox.output import OnOutput
from workers.sandbox.watch import TICK_SECONDS

_START_WITHIN_SECONDS = 30
_DIE_WITHIN_SECONDS = 30
_CHUNK_BYTES = 65536
_PIDFD_OPEN = 434  # on every architecture; not every build of Python has os.pidfd_open
_libc = ctypes.CDLL(None, use_errno=True)

# A shell joins the cgroups and becomes bwrap: no process escapes them, and Python needn't fork.
# If the machine runs short of memory, the kernel picks a job rather than the worker.
_ENTER = """
echo 1000 2>/dev/null >/proc/self/oom_score_adj
while [ "$1" != -- ]; do echo 0 >"$1" || exit; shift; done
shift; exec "$@"
"""


class BwrapProcess:
    """Use it from one thread: the sandbox dies with the thread that started it."""

    def __init__(self, command: Command, entrances: list[str], stack: contextlib.ExitStack) -> None:
        self._stack = stack
        self._init_pid = 0
        self._init_fd: int | None = None
        # Sockets, since the job could reopen a pipe through /proc and take what is in it.
        self._answer, their_answer = map(stack.enter_context, socket.socketpair())
        self._info, their_info = map(stack.enter_context, socket.socketpair())
        bwrap, *arguments = command.arguments
        enter = ["/bin/sh", "-c", _ENTER, "sandbox", *entrances, "--"]
        with their_answer, their_info, contextlib.ExitStack() as theirs:
            stdout, their_stdout = _output_pipe(stack, theirs)
            self._stderr, their_stderr = _output_pipe(stack, theirs)
            self._process = subprocess.Popen(
                [*enter, bwrap, "--info-fd", str(their_info.fileno()), *arguments],
                stdin=their_answer.fileno(),
                stdout=their_stdout,
                stderr=their_stderr,
                pass_fds=[*command.fds, their_info.fileno()],
                env={"PATH": SYSTEM_PATH},  # the job can read bwrap's own in /proc/1/environ
                cwd="/",
                start_new_session=True,
            )
        stack.enter_context(self._process)
        self._streams = {stdout: "stdout", self._stderr: "stderr"}
        stack.callback(self.end)
        self._exit_fd = self._pidfd(self._process.pid)

    @property
    def first_pid(self) -> int:
        """The sandbox's init, as the host numbers it."""
        return self._init_pid

    @property
    def root(self) -> Path:
        """The sandbox's `/`, once the launcher has answered."""
        return Path(f"/proc/{self._init_pid}/root")

    def wait_for_answer(self, stop: threading.Event) -> str:
        """The launcher's line. Raises `HostFault` if the sandbox never gets that far."""
        if info := self._receive(self._info, b"}", stop):
            self._init_pid = json.loads(info)["child-pid"]
            with contextlib.suppress(ProcessLookupError):
                self._init_fd = self._pidfd(self._init_pid)
        if answer := self._receive(self._answer, b"\n", stop):
            return one_line(answer.decode(errors="replace"))
        self.end()
        complaint = one_line(b"".join(_available(self._stderr)).decode(errors="replace"))
        raise HostFault(f"the sandbox did not start: {complaint or 'bwrap gave no reason'}")

    def follow(self, emit: OnOutput, reason_to_kill: Callable[[], Ending | None]) -> Ending:
        """Passes output on until the stage exits, or has to be killed."""
        poller = select.poll()
        for fd in (*self._streams, self._exit_fd):
            poller.register(fd, select.POLLIN)
        while True:
            ready = [fd for fd, _ in poller.poll(1000 * TICK_SECONDS)]
            if ending := Ending.EXITED if self._exit_fd in ready else reason_to_kill():
                break
            for fd in ready:
                if chunk := os.read(fd, _CHUNK_BYTES):
                    emit(self._streams[fd], chunk)
                else:
                    poller.unregister(fd)
        self.end()
        for fd, name in self._streams.items():
            for chunk in _available(fd):
                emit(name, chunk)
        return ending

    @property
    def returncode(self) -> int:
        """Negative if bwrap itself was killed; a job's own signal comes as 128 + N."""
        return self._process.wait()

    def end(self) -> None:
        """Returns when no process of the stage is left: the init outlives all the others."""
        if self._process.returncode is not None:
            return
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        if self._init_fd is None:
            return
        with contextlib.suppress(ProcessLookupError):
            if not _readable(self._init_fd, 0):
                os.kill(self._init_pid, signal.SIGKILL)
        if _readable(self._init_fd, _DIE_WITHIN_SECONDS):
            # The orphaned init is ours to reap if the worker is a container's first process.
            with contextlib.suppress(ChildProcessError):
                os.waitpid(self._init_pid, os.WNOHANG)

    def _receive(self, source: socket.socket, end: bytes, stop: threading.Event) -> bytes:
        deadline, data = time.monotonic() + _START_WITHIN_SECONDS, b""
        while end not in data:
            if _readable(source.fileno(), TICK_SECONDS):
                if not (chunk := source.recv(_CHUNK_BYTES)):
                    return b""
                data += chunk
            elif stop.is_set():
                raise Stopped
            elif _readable(self._exit_fd, 0) and not _readable(source.fileno(), 0):
                return b""
            elif time.monotonic() > deadline:
                raise HostFault(f"the sandbox did not start in {_START_WITHIN_SECONDS} s")
        return data[: data.index(end) + 1]

    def _pidfd(self, pid: int) -> int:
        fd: int = _libc.syscall(_PIDFD_OPEN, pid, 0)
        if fd < 0:
            raise OSError(ctypes.get_errno(), f"pidfd_open: {os.strerror(ctypes.get_errno())}")
        # Closed only after `end`, which waits on it.
        self._stack.callback(os.close, fd)
        self._stack.callback(self.end)
        return fd


def _readable(fd: int, seconds: float) -> bool:
    poller = select.poll()
    poller.register(fd, select.POLLIN)
    return bool(poller.poll(1000 * seconds))


def _output_pipe(ours: contextlib.ExitStack, theirs: contextlib.ExitStack) -> tuple[int, int]:
    """Made ready before the job starts, which on a busy host may run before we do again."""
    reading, writing = os.pipe()
    ours.callback(os.close, reading)
    theirs.callback(os.close, writing)
    os.set_blocking(reading, False)
    if os.geteuid() == 0:
        os.fchmod(reading, 0o622)  # or the job, another user, couldn't open /dev/stderr
    return reading, writing


def _available(fd: int) -> Iterator[bytes]:
    with contextlib.suppress(BlockingIOError):
        while chunk := os.read(fd, _CHUNK_BYTES):
            yield chunk
