"""What a job's stages share with the slot that runs them, whatever code lies between the two."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from workers.sandbox.cpu_use import CpuUse


@dataclass(eq=False)
class Account:
    # A signal from outside looks like an exit code of 137. Set where the job can be run again.
    doubts_kills: bool = False
    has_room: bool = False  # reserved in full
    waited: float = 0  # seconds that were not charged to it, by which the server extends its lease
    _last_use: CpuUse | None = None
    _commands: set["Account"] = field(default_factory=set)
    _ended_commands_seconds: float = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @contextmanager
    def command(self) -> Iterator[None]:
        """For a sandbox that this thread runs at the request of the job's running stage.

        The stage sleeps meanwhile, and would be charged for all of the command's waits for a CPU.
        So the command's processes count as the stage's own.
        """
        command = Account(has_room=self.has_room)
        with self._lock:
            self._commands.add(command)
        try:
            with opened(command):
                yield
        finally:
            with self._lock:
                self._commands.remove(command)
                if command._last_use:
                    self._ended_commands_seconds += command._last_use.seconds

    def charged(self, own: CpuUse | None) -> CpuUse | None:
        """A sample of the running stage, with its commands added."""
        self._last_use = own
        if own is None:
            return None
        with self._lock:
            uses = [own, *filter(None, (command._last_use for command in self._commands))]
            seconds = self._ended_commands_seconds + sum(use.seconds for use in uses)
        return CpuUse(seconds, [thread for use in uses for thread in use.runnable], own.cpus)

    def begin_stage(self) -> None:
        self._ended_commands_seconds = 0


_current: ContextVar[Account] = ContextVar("account")


def current() -> Account:
    return _current.get(None) or Account()


@contextmanager
def opened(account: Account) -> Iterator[None]:
    """For the stages that this thread runs."""
    token = _current.set(account)
    try:
        yield
    finally:
        _current.reset(token)
