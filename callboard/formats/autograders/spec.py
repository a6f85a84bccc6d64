"""An autograder as it is stored with an assignment and sent to workers.

A released worker raises on a key, a kind or a format that it doesn't know. So each one added since
is also an ability, which today's workers state, and which the jobs of a spec that uses it need.
To add a key, give `Autograder` a field with a default: it is left out while it has that value.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Self, TypedDict

from callboard.common import limits
from callboard.common.archives import Bounds
from callboard.common.documents import Json, from_document, to_document
from callboard.formats.autograders.grades import Visibility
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
PRAIRIELEARN_HOME = "/grade"


class Kind(StrEnum):
    """Decides where the stages find the files."""

    CALLBOARD = "callboard"
    GRADESCOPE = "gradescope"
    AUTOLAB = "autolab"
    PRAIRIELEARN = "prairielearn"
    CLASSROOM = "classroom"


class Format(StrEnum):
    """Decides where the score is read from."""

    EXIT_CODE = "exit_code"
    GRADESCOPE = "gradescope"
    PRAIRIELEARN = "prairielearn"
    JUNIT = "junit"
    AUTOLAB = "autolab"
    TESTS = "tests"  # the worker runs and judges them


class Counts(StrEnum):
    """Which of a student's submissions gives their grade."""

    LATEST = "latest"
    BEST = "best"


class Compare(StrEnum):
    """How a test's output is compared with what is expected."""

    TRIMMED = "trimmed"
    EXACT = "exact"
    STRIPPED = "stripped"
    CONTAINS = "contains"
    PATTERN = "pattern"
    NUMERIC = "numeric"


@dataclass(frozen=True)
class JudgedTest:
    """A test that the worker runs and judges. Its files are named as the autograder has them."""

    name: str
    run: str  # for `sh -e`
    stdin: str = ""
    stdin_file: str = ""
    stdout: str | None = None  # with neither this nor a file, any output passes
    stdout_file: str = ""
    compare: Compare = Compare.TRIMMED
    tolerance: float = 1e-6
    exit_code: int | None = 0  # None: any
    points: float = 1
    visibility: Visibility = Visibility.VISIBLE
    provide: list[str] = field(default_factory=list)  # copied to its /job alone
    settings: Json = field(default_factory=dict)  # those of a stage that are its own
    keeps_files: bool = False  # for later tests, as on GitHub Classroom
    junit_file: str = ""  # in /job; the cases in it share the points


class NoResults(StrEnum):
    """What it means that the tests ended before they wrote any result."""

    ERROR = "error"  # no score, unless the solution has passed on that worker
    ZERO = "zero"  # the student's 0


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
    requirements: list[str] = field(default_factory=list)  # its lines, if the bundle lacks it
    partial_credit: bool = False  # results that were written count, though a limit was passed
    upload_bytes: int | None = None  # the most that one student may upload at once
    notes: list[str] = field(default_factory=list)  # what staff should know about it
    no_results: str = NoResults.ERROR
    tests: list[JudgedTest] = field(default_factory=list)  # the last stage stands for them
    provide: list[str] = field(default_factory=list)  # its files that a student's code may have
    as_student: bool = False  # its stages have the program `as-student`

    @classmethod
    def from_json(cls, stored: object) -> Self:
        return from_document(stored, cls)

    def to_json(self) -> Json:
        """As it is stored and sent."""
        defaults = to_document(type(self)(self.kind, self.format, self.stages))
        return {
            key: value
            for key, value in to_document(self).items()
            if key in _RELEASED_KEYS or value != defaults[key]
        }


_RELEASED_KEYS = {
    *("kind", "format", "stages", "name", "root", "files", "max_score", "due", "counts"),
    *("results_file", "weights", "hidden", "labels", "has_setup", "has_requirements", "notes"),
}
_RELEASED_KINDS = {"callboard", "gradescope", "autolab"}
_RELEASED_FORMATS = {"exit_code", "gradescope", "prairielearn", "junit", "autolab"}


def _abilities(keys: Iterable[str], kinds: Iterable[str], formats: Iterable[str]) -> set[str]:
    added = {*keys} - _RELEASED_KEYS
    added |= {*kinds} - _RELEASED_KINDS
    added |= {*formats} - _RELEASED_FORMATS
    return {f"autograder-{name}".replace("_", "-") for name in added}


ABILITIES = _abilities((each.name for each in fields(Autograder)), Kind, Format)


def for_workers(stored: Json) -> Json:
    """Without what only the server applies, so that no job waits for a newer worker over it."""
    return {key: value for key, value in stored.items() if key != "upload_bytes"}


def needs(stored: Json) -> set[str]:
    """Those of `ABILITIES` that a worker must state to be sent this spec."""
    return _abilities(for_workers(stored), [stored["kind"]], [stored["format"]])
