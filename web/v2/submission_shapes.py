"""What the routes for autograders, submissions and grades take and give."""

from typing import Any

from marshmallow import EXCLUDE, Schema, ValidationError, fields, validates_schema
from marshmallow.validate import Length, Range

from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.errors import Invalid
from callboard.common.schemas import Flag, Text, about
from callboard.common.strict_json import parse_json
from callboard.formats.autograders.grades import Markup, Visibility
from callboard.formats.submissions.matching import Fit
from callboard.protocol.job_states import Status
from web.v2.base import PageQuery, Word


def _points(**options: Any) -> fields.Float:
    return fields.Float(validate=Range(-(2**63), 2**63), **{"allow_none": True, **options})


def _name(**options: Any) -> Text:
    return Text(max_length=limits.NAME_LENGTH, **options)


def _key() -> Text:
    said = about("Sent again with the same request, it gives the same run.")
    return Text(load_default=None, validate=Length(min=1), metadata=said)


class FileSchema(Schema):
    id = Text(required=True)
    sha256 = Text()
    size = fields.Integer()


class StudentSchema(Schema):
    id = _name(required=True, validate=Length(min=1))
    name = _name(load_default="")
    email = _name(load_default="")


class NewSubmissionSchema(Schema):
    students = fields.List(
        fields.Nested(StudentSchema), required=True, validate=Length(1, limits.GROUP_STUDENTS)
    )
    file = fields.Nested(FileSchema, load_default=None, metadata=about("A zip; null if none came."))
    source = Text(load_default="", metadata=about("What the download calls it."))
    late = Flag(load_default=False)
    submitted_at = Text(load_default=None, metadata=about("ISO 8601, where the LMS says."))
    notes = fields.List(Text(), load_default=list, validate=Length(max=limits.SUBMISSION_NOTES))
    problem = Text(load_default="", metadata=about("Why there is no file, if one was handed in."))


class ListedSubmissionSchema(NewSubmissionSchema):
    original = Text(metadata=about("A hash of its files before tidying, to know them again."))


class SubmissionSchema(NewSubmissionSchema):
    received_at = fields.String(required=True)


class FilenameQuery(Schema):
    filename = Text(
        load_default="submission.zip", metadata=about("Names a body that is not a form.")
    )


class UploadQuery(FilenameQuery):
    student = _name(required=True, validate=Length(min=1))
    name = _name(load_default="")
    email = _name(load_default="")
    idempotency_key = _key()
    force = fields.Boolean(
        load_default=False, metadata=about("Whatever the dates and quotas. Needs the admin token.")
    )


class HistoryQuery(PageQuery):
    student = Text(required=True)


class DownloadSchema(Schema):
    download = Text(required=True, metadata=about("The id of a stored zip of the class's work."))
    roster = Text(
        load_default=None, metadata=about("The id of a stored CSV. Default: the course's.")
    )


class ClassSchema(DownloadSchema):
    download = Text(metadata=about("The id of a stored zip of the class's work."))
    submissions = fields.List(
        fields.Nested(ListedSubmissionSchema), validate=Length(1, limits.RUN_STUDENTS)
    )
    idempotency_key = _key()
    skip_unknown = Flag(
        load_default=False, metadata=about("Leave out those whom the course's roster lacks.")
    )

    @validates_schema
    def _check_one_source(self, body: Json, **_: Any) -> None:
        if ("download" in body) == ("submissions" in body):
            raise ValidationError("Give either download or submissions.")
        if body["roster"] and "submissions" in body:
            raise ValidationError("Goes only with download.", "roster")


class MatchSchema(Schema):
    students = fields.List(fields.String(), required=True)
    match = Word(Fit, required=True)
    source = fields.String(required=True)
    late = fields.Boolean(required=True)
    notes = fields.List(fields.String(), required=True)


class TestSchema(Schema):
    class Meta:
        unknown = EXCLUDE

    name = fields.String(required=True)
    passed = fields.Boolean(required=True, allow_none=True)
    score = _points(required=True)
    max_score = _points(required=True)
    output = fields.String(required=True)
    visibility = Word(Visibility, required=True)
    output_format = Word(Markup)


def _check_packed(results: str) -> None:
    try:
        if not isinstance(parse_json(results or "{}"), dict):
            raise ValidationError("Must hold a JSON object.")
    except Invalid as error:
        raise ValidationError(str(error)) from None


class ReportedGradeSchema(Schema):
    class Meta:
        unknown = EXCLUDE  # a worker may be of a newer release than the server

    score = _points(required=True, allow_none=False)
    possible = _points(load_default=None)
    output = fields.String()
    tests = fields.List(fields.Nested(TestSchema), validate=Length(max=limits.RESULT_TESTS))
    visibility = Word(Visibility)
    log_visibility = Word(Visibility)
    output_format = Word(Markup)
    packed_results = fields.String(validate=[Length(max=limits.FEEDBACK_BYTES), _check_packed])


class StudentViewSchema(Schema):
    students = fields.List(fields.Nested(StudentSchema), required=True)
    late = fields.Boolean(required=True)
    status = Word(Status, required=True)
    score = _points(required=True)
    max_score = _points(required=True)
    output = fields.String(required=True)
    output_format = Word(Markup, required=True, metadata=about("Sanitise HTML before showing it."))
    tests = fields.List(fields.Nested(TestSchema), required=True)
    stdout = fields.String(required=True)
    stderr = fields.String(required=True)


class StaffViewSchema(StudentViewSchema):
    detail = fields.String(required=True)
    notes = fields.List(fields.String(), required=True)
    possible = _points(required=True, metadata=about("What this one result's tests add up to."))
    visibility = Word(Visibility, required=True)
    log_visibility = Word(Visibility, required=True)


class FeedbackQuery(Schema):
    published = fields.Boolean(
        load_default=False, metadata=about("Needs the course's admin token.")
    )
