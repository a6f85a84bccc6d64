"""How one stage ended, and whose fault that is."""

import enum
from dataclasses import dataclass
from typing import Self

from callboard.protocol.job_reports import StageEnding
from callboard.protocol.job_states import Status
from callboard.protocol.room import Void


class Ending(enum.StrEnum):
    EXITED = "exited"
    TIMED_OUT = "timed_out"
    OUT_OF_MEMORY = "out_of_memory"
    OUT_OF_DISK = "out_of_disk"
    CANCELLED = "cancelled"

    @property
    def status(self) -> Status:
        return Status.GRADED if self in (Ending.EXITED, Ending.OUT_OF_DISK) else Status(self.value)


@dataclass(frozen=True)
class StageResult:
    ending: Ending
    exit_code: int
    seconds: float
    peak_memory_bytes: int | None = None
    image_digest: str | None = None
    hidden_disk_bytes: int = 0  # what it left outside the workspace

    @classmethod
    def nothing_to_do(cls) -> Self:
        return cls(Ending.EXITED, exit_code=0, seconds=0)

    @property
    def success(self) -> bool:
        return self.ending is Ending.EXITED and self.exit_code == 0

    def as_json(self) -> StageEnding:
        return {
            "ending": self.ending.value,
            "success": self.success,
            "exit_code": self.exit_code,
            "seconds": round(self.seconds, 3),
            "peak_memory_bytes": self.peak_memory_bytes,
            "image_digest": self.image_digest,
        }


class GraderFault(Exception):
    """The stage can't run as written, on any host."""


class HostFault(Exception):
    """This machine can't run the stage; another may."""


class Voided(HostFault):
    """The stage's result would say nothing of it. A job, and not the machine, may be the cause."""

    def __init__(self, cause: Void, why: str) -> None:
        super().__init__(why)
        self.cause = cause


class Stopped(Exception):
    """The job was stopped before the stage began."""


def one_line(text: object) -> str:
    return " ".join(str(text).split())[:400]
