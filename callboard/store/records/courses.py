"""`courses`, `assignments` and `overrides`."""

from datetime import datetime
from typing import NotRequired, TypedDict

from callboard.common.documents import Json
from callboard.protocol.file_refs import FileRef
from callboard.protocol.stages import StageConfig
from callboard.store.records.gradebook import Decision


class Course(TypedDict):
    _id: str  # its name
    created_at: datetime
    imported_at: NotRequired[datetime]  # set once an import from Broadway has copied its tokens
    time_zone: NotRequired[str]  # as the IANA names it; UTC if there is none
    slip_days: NotRequired[int]  # each student's, for the whole term
    archived_at: NotRequired[datetime]  # since then it can only be read
    deleting: NotRequired[bool]  # its records are being deleted, and this one goes last


class ConfiguredAutograder(TypedDict):
    file: FileRef  # its zip
    spec: Json  # an `Autograder`
    solution: NotRequired[FileRef]  # its zip, by which a worker proves itself
    final: NotRequired["Config"]  # what scheduled grading uses in its place


class Config(TypedDict):
    """What an assignment's runs are made from. The names are Broadway's."""

    student_pipeline: list[StageConfig]
    pre_processing_pipeline: NotRequired[list[StageConfig] | None]
    post_processing_pipeline: NotRequired[list[StageConfig] | None]
    env: NotRequired[Json | None]  # variables for every stage
    labels: NotRequired[dict[str, str]]  # only workers with these grade it
    autograder: NotRequired[ConfiguredAutograder]  # with one, it takes submissions


class Assignment(TypedDict):
    _id: str  # `COURSE/NAME`
    course: str
    name: str
    config: str  # packed `Config`
    updated_at: datetime  # when that was last set
    policy: NotRequired[Json]  # those fields of a `Policy` that staff have set
    deleting: NotRequired[bool]  # its records are being deleted, and this one goes last


class Override(Decision):
    """A score that staff set by hand. A student's newest is the one in force."""

    score: float | None  # None goes back to the autograder's
