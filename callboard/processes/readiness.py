"""Waiting for a child to be ready, and saying why it never was."""

import time
from collections.abc import Callable, Iterable

from callboard.common.errors import TimedOut, Unavailable
from callboard.processes.supervisor import Child

START_SECONDS = 120.0  # MongoDB may have a journal to replay, on a busy machine
_LAST_WORDS_LENGTH = 300


def wait_until_ready(what: str, is_ready: Callable[[], object], children: Iterable[Child]) -> None:
    """Gives up as soon as one of `children` exits."""
    watched = list(children)
    deadline = time.monotonic() + START_SECONDS
    while not is_ready():
        for child in watched:
            if child.pid is None:
                raise Unavailable(
                    f"{child.name} exited with status {child.exit_status} while starting"
                    + _last_words(child)
                )
        if time.monotonic() > deadline:
            raise TimedOut(f"{what} was not ready after {START_SECONDS:.0f} s")
        time.sleep(0.02)


def _last_words(child: Child) -> str:
    if child.output is None:
        return ""
    lines = child.output.read_text(errors="replace").strip().splitlines()
    # mongod goes on logging its shutdown long after the line that says why.
    grave = [line for line in lines if '"s":"E"' in line or '"s":"F"' in line]
    last = (grave or lines or ["it printed nothing"])[-1]
    return f": {last[-_LAST_WORDS_LENGTH:]} (see {child.output})"
