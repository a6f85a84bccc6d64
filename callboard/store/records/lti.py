"""`lti_keys`, `lti_platforms`, `lti_launches`, `lti_ties`, `lti_columns` and `lti_scores`."""

from datetime import datetime
from typing import NotRequired, TypedDict

from callboard.protocol.lti import Kind, ScoreState, Vouched


class ToolKey(TypedDict):
    """What Callboard signs with. There is one."""

    _id: str
    private: str  # PEM, like the next
    public: str


class Platform(TypedDict):
    """An LMS that the operator has registered."""

    _id: str  # its name
    kind: Kind
    issuer: str
    client_id: str
    deployments: list[str]
    auth_url: str
    token_url: str
    keys_url: str
    service_urls: list[str]  # whose hosts may be called, besides those of the last three
    vouches_for: list[Vouched]
    keys: NotRequired[str]  # packed: its public keys, as they were last fetched
    keys_at: NotRequired[datetime]


class LaunchRecord(TypedDict):
    """A nonce that is spent."""

    _id: str  # its hash
    expires_at: datetime
    launch: NotRequired[str]  # packed, while staff have a choice to make


class Tie(TypedDict):
    """A course in an LMS, and the one here that it stands for. Several may stand for one."""

    _id: str  # derived from the platform, the deployment and the context
    course: str
    platform: str
    context: str  # the LMS's id of its course
    title: str
    members_url: str  # this and the next are empty where the LMS offers no such service
    columns_url: str
    tied_at: datetime
    due_at: datetime  # of its next turn, or when the lease of this one runs out
    lease: str | None
    failures: int  # turns in a row in which the LMS could not be used
    columns_due_at: datetime  # when the LMS's columns are next listed
    columns_error: str | None  # why they could not be, the last time
    marks: dict[str, str]  # by column, a hash of the facts from which its scores were derived
    derived_at: datetime  # when all were last derived, whatever their marks
    trouble: str | None  # what staff should see to


class GradeColumn(TypedDict):
    """A column of an LMS's gradebook that holds an assignment's grades. LTI says "line item"."""

    _id: str
    tie: str
    course: str
    assignment: str
    url: str
    maximum: float | None  # None until the LMS has listed it


class Points(TypedDict):
    score: float
    maximum: float
    submitted_at: datetime | None


class Score(TypedDict):
    """What one cell of an LMS's gradebook should hold, and whether it does."""

    _id: str  # `ASSIGNMENT/KEY/COLUMN`
    tie: str
    column: str
    course: str
    assignment: str
    student: str
    key: str  # the same in lower case
    user: str  # the LMS's id of the student
    points: Points | None  # None takes back what was sent
    version: str  # random, and new with each change of those two
    state: ScoreState
    due_at: datetime | None  # of the next try
    tries: int
    error: str | None
    stamp: NotRequired[datetime]  # the timestamp of the last try
