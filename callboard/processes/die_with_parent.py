"""Ties a process's life to its parent's, so that not even SIGKILL leaves it behind.

Run as a script with `PARENT_PID PROGRAM ARG...`, it ties itself and then becomes the program. That
is safe where `preexec_fn` is not: in a parent that has threads.
"""

import os
import signal
import sys

_PR_SET_PDEATHSIG = 1


def die_with(parent_pid: int) -> None:
    """Have Linux kill this process when the thread that started it ends. Survives `exec`."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent_pid:  # it died before the tie was made
        os._exit(1)


def die_with_pipe(reading: int) -> None:
    """Have Linux kill this whole process group when the pipe's last writer is gone.

    Nothing may be written to the pipe: the kernel signals any news of it, and not just its end.
    """
    import fcntl

    os.set_inheritable(reading, False)
    os.set_blocking(reading, False)
    if sys.platform == "linux":
        fcntl.fcntl(reading, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(reading, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(reading, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
    try:
        os.read(reading, 1)
    except BlockingIOError:
        return
    os._exit(1)  # the writer died before the tie was made


if __name__ == "__main__":
    die_with(int(sys.argv[1]))
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(sys.argv[2], sys.argv[2:])
    except OSError as error:
        sys.exit(f"can't start {sys.argv[2]}: {error.strerror}")
