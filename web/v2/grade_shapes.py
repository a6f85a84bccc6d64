"""What the routes for grades and gradebooks take and give."""

from typing import Any

from marshmallow import Schema, ValidationError, fields, post_load, validates_schema

from callboard.common.documents import Json
from callboard.common.schemas import Text, about
from callboard.courses import roster
from callboard.protocol.grade_states import GradeState, StepKind, SupersededBy
from callboard.protocol.job_states import JobState, Status
from callboard.protocol.roles import Role
from callboard.store.records.gradebook import Origin
from web.v2.base import PageQuery, Word
from web.v2.submission_shapes import FileSchema

_FILTERS = ("section", "group", "search", "dropped")


def points_field(said: str = "") -> fields.Float:
    return fields.Float(required=True, allow_none=True, metadata=about(said) if said else {})


def status_field() -> fields.String:
    words = [*Status, JobState.QUEUED, JobState.RUNNING]
    return fields.String(required=True, metadata={"enum": [word.value for word in words]})


class MarkSchema(Schema):
    name = fields.String(required=True)
    score = points_field()
    max_score = points_field()
    passed = fields.Boolean(required=True, allow_none=True)


class StepSchema(Schema):
    kind = Word(StepKind, required=True)
    text = fields.String(required=True)
    points = points_field("What it gives or takes. Of an override, the new score.")
    by = fields.String(required=True, allow_none=True)
    reason = fields.String(required=True, allow_none=True)
    at = fields.DateTime(required=True, allow_none=True)


class GradeSchema(Schema):
    student = fields.String(required=True)
    status = status_field()
    score = points_field()
    max_score = points_field()
    name = fields.String(required=True)
    late = fields.Boolean(required=True)
    detail = fields.String(required=True)
    job = fields.String(required=True, allow_none=True)
    state = Word(GradeState, required=True)
    raw_score = points_field("As the autograder gave it.")
    steps = fields.List(
        fields.Nested(StepSchema), required=True, metadata=about("From that to `score`.")
    )
    tests = fields.List(fields.Nested(MarkSchema), metadata=about("Only with `per_test`."))


class GradeTallySchema(Schema):
    graded = fields.Integer(required=True)
    pending = fields.Integer(required=True)
    error = fields.Integer(required=True)
    missing = fields.Integer(required=True)


class DatesSchema(Schema):
    opens = fields.DateTime(required=True, allow_none=True)
    due = fields.DateTime(required=True, allow_none=True)
    closes = fields.DateTime(required=True, allow_none=True)


class AllowanceSchema(Schema):
    used = fields.Integer(required=True)
    left = fields.Integer(required=True, allow_none=True)
    left_today = fields.Integer(required=True, allow_none=True)
    refusal = fields.String(
        required=True, allow_none=True, metadata=about("Why an upload would be refused now.")
    )


class HandedInSchema(Schema):
    id = fields.String(required=True, metadata=about("That of its first job."))
    students = fields.List(fields.String(), required=True)
    origin = Word(Origin, required=True)
    source = fields.String(required=True)
    commit = fields.String(required=True, allow_none=True, metadata=about("If it came from git."))
    file = fields.Nested(FileSchema, required=True, allow_none=True)
    received_at = fields.DateTime(required=True)
    submitted_at = fields.DateTime(required=True, allow_none=True)
    jobs = fields.List(fields.String(), required=True)
    job = fields.String(required=True, metadata=about("The one whose result it has."))
    status = status_field()
    raw_score = points_field()
    late = fields.Boolean(required=True)
    days_late = fields.Integer(required=True)
    score = points_field("After penalties.")
    counts = fields.Boolean(required=True)
    uses_quota = fields.Boolean(required=True)


class StandingSchema(Schema):
    grade = fields.Nested(GradeSchema, required=True)
    dates = fields.Nested(DatesSchema, required=True)
    allowance = fields.Nested(AllowanceSchema, required=True)
    submissions = fields.List(fields.Nested(HandedInSchema), required=True)


class SupersededSchema(Schema):
    student = fields.String(required=True)
    by = Word(SupersededBy, required=True)
    job = fields.String(required=True, metadata=about("The one behind the grade."))
    score = points_field("The grade.")


class HeadingSchema(Schema):
    assignment = fields.String(required=True)
    due = fields.DateTime(required=True, allow_none=True)
    max_score = points_field()
    published = fields.Boolean(required=True)


class GradebookRowSchema(Schema):
    student = fields.String(required=True)
    name = fields.String(required=True)
    section = fields.String(required=True)
    group = fields.String(required=True)
    total = fields.Float(required=True)
    slip_days_left = fields.Integer(required=True)
    grades = fields.Dict(fields.String(), fields.Nested(GradeSchema), required=True)


class GradebookPageSchema(Schema):
    assignments = fields.List(fields.Nested(HeadingSchema), required=True)
    items = fields.List(fields.Nested(GradebookRowSchema), required=True)
    next = fields.String(required=True, allow_none=True)


class StudentsQuery(Schema):
    """Loads as `{"which": roster.Filter, ...}`."""

    section = Text()
    group = Text()
    search = Text(metadata=about("Any parts of an id or a name."))
    dropped = fields.Boolean(metadata=about("Only those who have dropped, instead of the others."))

    @post_load
    def _gather_filter(self, query: Json, **_: Any) -> Json:
        which = {name: query.pop(name) for name in _FILTERS if name in query}
        return {"which": roster.Filter(Role.STUDENT, **which), **query}


class StudentQuery(Schema):
    student = Text(required=True)


class GradesQuery(Schema):
    run = Text(load_default=None, metadata=about("Only this run's raw results."))


class ExportQuery(GradesQuery):
    per_test = fields.Boolean(load_default=False, metadata=about("Add each test's points."))


class GradePageQuery(PageQuery, ExportQuery, StudentsQuery):
    student = Text(load_default=None)
    state = Word(GradeState, load_default=None)

    @validates_schema
    def _check_one_choice(self, query: Json, **_: Any) -> None:
        if (query["run"] or query["student"]) and (query["state"] or query.keys() & _FILTERS):
            raise ValidationError("With run or student, give no other filter.")


class CoursePageQuery(PageQuery, StudentsQuery):
    student = Text(load_default=None)


class GradebookQuery(GradesQuery):
    column = Text(load_default=None, metadata=about("The assignment's title or id there."))
    left_out = fields.Boolean(
        load_default=False, metadata=about("Give instead everyone whom it leaves out, and why.")
    )
