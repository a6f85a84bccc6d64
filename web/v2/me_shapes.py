"""What the routes for a student's own work take and give."""

from marshmallow import Schema, fields
from marshmallow.validate import Length

from callboard.common.schemas import Text, about
from callboard.formats.autograders.spec import Counts
from callboard.grading.own_submissions import Accepted
from callboard.protocol.grade_states import GradeState
from callboard.protocol.roles import Role
from callboard.store.records.gradebook import Origin
from web.v2.base import Word
from web.v2.grade_shapes import DatesSchema, points_field, status_field
from web.v2.submission_shapes import FilenameQuery, StudentViewSchema

_WITHHELD = about("There is a score, which may not be shown yet.")


def _texts(said: str) -> fields.List[str]:
    return fields.List(fields.String(), required=True, metadata=about(said))


def _number_or_null(said: str) -> fields.Integer:
    return fields.Integer(required=True, allow_none=True, metadata=about(said))


class HandInQuery(FilenameQuery):
    idempotency_key = Text(
        load_default=None,
        validate=Length(min=1),
        metadata=about("Sent again with the same files, it gives the same submission."),
    )
    anyway = fields.Boolean(
        load_default=False, metadata=about("Even without files that the assignment expects.")
    )


class MemberSchema(Schema):
    id = fields.String(required=True)
    name = fields.String(required=True)


class OwnGradeSchema(Schema):
    state = Word(GradeState, required=True)
    withheld = fields.Boolean(required=True, metadata=_WITHHELD)
    score = points_field()
    max_score = points_field()
    submission = fields.String(
        required=True, allow_none=True, metadata=about("The one that counts, if that may be told.")
    )
    submitted_at = fields.DateTime(required=True, allow_none=True)
    why = fields.String(required=True, metadata=about("Which submission counts, in words."))
    steps = _texts("From its raw score to `score`.")


class OwnSubmissionSchema(Schema):
    id = fields.String(required=True)
    course = fields.String(required=True)
    assignment = fields.String(required=True)
    students = _texts("All whom it counts for.")
    origin = Word(Origin, required=True)
    commit = fields.String(required=True, allow_none=True, metadata=about("If it came from git."))
    received_at = fields.DateTime(required=True)
    submitted_at = fields.DateTime(required=True, allow_none=True)
    status = status_field()
    finished = fields.Boolean(required=True)
    regrading = fields.Boolean(required=True)
    late = fields.Boolean(required=True)
    days_late = fields.Integer(required=True)
    uses_quota = fields.Boolean(required=True)
    withheld = fields.Boolean(required=True, metadata=_WITHHELD)
    raw_score = points_field()
    score = points_field("After penalties.")
    counts = fields.Boolean(
        required=True, allow_none=True, metadata=about("Null while that would tell which is best.")
    )


class ListedFileSchema(Schema):
    name = fields.String(required=True)
    size = fields.Integer(required=True)
    sha256 = fields.String(required=True)


class ReceiptSchema(Schema):
    sha256 = fields.String(required=True, metadata=about("Of the zip that is graded."))
    size = fields.Integer(required=True)
    files = fields.List(fields.Nested(ListedFileSchema), required=True)
    more_files = fields.Integer(required=True, metadata=about("Beyond those that are listed."))
    notes = _texts("On files that were renamed.")
    removed = fields.Boolean(required=True, metadata=about("By retention."))


class SubmissionInFullSchema(OwnSubmissionSchema):
    time_zone = fields.String(required=True, metadata=about("The course's."))
    receipt = fields.Nested(ReceiptSchema, required=True, allow_none=True)
    position = _number_or_null("While it is queued, how many of the course's go before it.")
    feedback = fields.Nested(StudentViewSchema, required=True, allow_none=True)
    earlier_feedback = fields.Nested(
        StudentViewSchema,
        required=True,
        allow_none=True,
        metadata=about("What it had before the final autograder's."),
    )


class AcceptedSchema(SubmissionInFullSchema):
    class Meta:
        fields = tuple(Accepted.__annotations__)


class OwnAssignmentSchema(Schema):
    course = fields.String(required=True)
    name = fields.String(required=True)
    time_zone = fields.String(required=True)
    dates = fields.Nested(DatesSchema, required=True, metadata=about("With any extension."))
    extended = fields.Boolean(required=True)
    grace_seconds = fields.Integer(required=True)
    late_penalty = fields.String(required=True, allow_none=True)
    free_submissions = _number_or_null("Each one after these costs `extra_penalty`.")
    extra_penalty = fields.String(required=True, allow_none=True)
    counts = Word(Counts, required=True)
    published = fields.Boolean(required=True)
    trial = fields.Boolean(required=True, metadata=about("For staff, whose work gives no grade."))
    files = _texts("That the autograder expects.")
    max_bytes = fields.Integer(required=True)
    repository = fields.String(
        required=True, allow_none=True, metadata=about("Yours, if you can hand in from git.")
    )
    branch = fields.String(required=True, allow_none=True)
    folder = fields.String(required=True, allow_none=True)
    group = fields.List(fields.Nested(MemberSchema), required=True, metadata=about("The others."))
    submissions_used = fields.Integer(required=True)
    submissions_left = _number_or_null("Null where there is no quota.")
    submissions_left_today = _number_or_null("Null where there is no quota.")
    slip_days_spent = fields.Integer(required=True)
    slip_days_left = _number_or_null("After this assignment. Null if it takes none.")
    refusal = fields.String(
        required=True, allow_none=True, metadata=about("Why an upload would be refused now.")
    )
    grade = fields.Nested(OwnGradeSchema, required=True)


class AssignmentInFullSchema(OwnAssignmentSchema):
    submissions = fields.List(
        fields.Nested(OwnSubmissionSchema), required=True, metadata=about("Newest first.")
    )


class OwnCourseSchema(Schema):
    name = fields.String(required=True)
    student = fields.Nested(MemberSchema, required=True)
    role = Word(Role, required=True)
    time_zone = fields.String(required=True)
    archived = fields.Boolean(required=True)
    slip_days = fields.Integer(required=True)
    slip_days_left = fields.Integer(required=True)
    assignments = fields.List(fields.Nested(OwnAssignmentSchema), required=True)
