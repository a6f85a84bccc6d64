"""An autograder as it is stored with an assignment and sent to workers."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self, TypedDict

from callboard.common import limits
from callboard.common.archives import Bounds
from callboard.common.documents import from_document
from callboard.protocol.stages import StageConfig

BOUNDS = Bounds(limits.AUTOGRADER_BYTES, limits.AUTOGRADER_FILES)

AUTOLAB_MAKEFILE = "autograde-Makefile"
GRADESCOPE_ENTRY = "run_autograder"
GRADESCOPE_SETUP = "setup.sh"
REQUIREMENTS = "requirements.txt"

# As the stages see them.
HOME = "/autograder"
SOURCE = f"{HOME}/source"  # a Gradescope bundle, and any bundle while it is installed
RESULTS = f"{HOME}/results"


class Kind(StrEnum):
    """Decides where the stages find the files."""

    CALLBOARD = "callboard"
    GRADESCOPE = "gradescope"
    AUTOLAB = "autolab"


class Format(StrEnum):
    """Decides where the score is read from."""

    EXIT_CODE = "exit_code"
    GRADESCOPE = "gradescope"
    PRAIRIELEARN = "prairielearn"
    JUNIT = "junit"
    AUTOLAB = "autolab"


class Counts(StrEnum):
    """Which of a student's submissions gives their grade."""

    LATEST = "latest"
    BEST = "best"


class Overrides(TypedDict, total=False):
    """What may be set without editing the autograder."""

    max_score: float
    due: str  # ISO 8601, with an offset
    counts: str
    image: str
    timeout: float
    memory: str


@dataclass(frozen=True)
class Autograder:
    kind: Kind
    format: Format
    stages: list[StageConfig]
    name: str | None = None
    root: str = ""  # the folder inside the bundle, if it was zipped with one around it
    files: list[str] = field(default_factory=list)  # expected of each submission
    max_score: int | float | None = None  # with `int`, a whole number is read back as one
    due: str | None = None  # ISO 8601, with an offset
    counts: str = Counts.LATEST
    results_file: str = ""  # as the stages see it; `*` matches several
    weights: dict[str, float] = field(default_factory=dict)
    hidden: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    has_setup: bool = False  # `setup.sh` is to be run into a Docker image
    has_requirements: bool = False  # `requirements.txt` is to be installed for "host"
    notes: list[str] = field(default_factory=list)  # what staff should know about it

    @classmethod
    def from_json(cls, stored: object) -> Self:
        return from_document(stored, cls)
