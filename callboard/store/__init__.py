"""MongoDB, the only record."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self, TypeAlias, TypeVar

from pymongo import MongoClient, ReadPreference
from pymongo.collection import Collection
from pymongo.database import Database
from pymongo.errors import BulkWriteError, ConfigurationError, PyMongoError

from callboard.common.errors import Invalid, Unavailable
from callboard.settings import Settings
from callboard.store.records.access import AuditEntry, Invite, Machine, Session, SignInCount, Token
from callboard.store.records.courses import Assignment, Course, Override
from callboard.store.records.deletions import Deletion
from callboard.store.records.fetches import Fetch
from callboard.store.records.files import FileChunk, StoredFile
from callboard.store.records.gradebook import Adjustment, Extension, SubmissionRecord
from callboard.store.records.jobs import Job, LiveLogPiece, Log
from callboard.store.records.lti import GradeColumn, LaunchRecord, Platform, Score, Tie, ToolKey
from callboard.store.records.models import (
    Arrival,
    ModelDocument,
    ModelGroup,
    ModelLogPiece,
    Operation,
)
from callboard.store.records.people import Enrolment
from callboard.store.records.runs import Run
from callboard.store.records.schedules import Schedule
from callboard.store.records.status import Meta, Minute
from callboard.store.records.webhooks import Delivery, Webhook
from callboard.store.records.workers import Worker

Query: TypeAlias = dict[str, Any]  # a filter, an update or a projection, in MongoDB's language
Record = TypeVar("Record", bound=Mapping[str, Any])

DUPLICATE_KEY = 11000  # MongoDB's error code


def insert_missing(collection: Collection[Record], documents: Iterable[Record]) -> None:
    """Insert those whose ids are not taken, and leave the others as they are."""
    try:
        collection.insert_many(documents, ordered=False)
    except BulkWriteError as error:
        only_repeats = all(each["code"] == DUPLICATE_KEY for each in error.details["writeErrors"])
        if not only_repeats or error.details.get("writeConcernErrors"):
            raise


def count_by(collection: Collection[Any], query: Query, field: str) -> Counter[str]:
    counting = [{"$match": query}, {"$group": {"_id": f"${field}", "count": {"$sum": 1}}}]
    return Counter({group["_id"]: group["count"] for group in collection.aggregate(counting)})


def briefly(error: PyMongoError) -> str:
    """The driver's message, without its dump of time-outs and topology."""
    return str(error).split(" (configured timeouts")[0].split(", full error")[0].split(", Time")[0]


def unusable(error: PyMongoError) -> Unavailable:
    return Unavailable(f"can't use MongoDB at CALLBOARD_MONGODB_URL: {briefly(error)}")


class Store:
    """The collections, and the settings that the rules over them follow."""

    def __init__(self, db: Database[Any], settings: Settings) -> None:
        self.db = db
        self.settings = settings
        self.meta: Collection[Meta] = db["meta"]

        self.courses: Collection[Course] = db["courses"]
        self.enrolments: Collection[Enrolment] = db["enrolments"]
        self.tokens: Collection[Token] = db["tokens"]
        self.audit: Collection[AuditEntry] = db["audit"]
        self.sessions: Collection[Session] = db["sessions"]
        self.sign_in_counts: Collection[SignInCount] = db["sign_in_counts"]
        self.minutes: Collection[Minute] = db["minutes"]

        self.files: Collection[StoredFile] = db["fs.files"]
        self.file_chunks: Collection[FileChunk] = db["fs.chunks"]

        self.workers: Collection[Worker] = db["workers"]
        self.invites: Collection[Invite] = db["invites"]
        self.machines: Collection[Machine] = db["machines"]

        self.assignments: Collection[Assignment] = db["assignments"]
        self.runs: Collection[Run] = db["runs"]
        self.jobs: Collection[Job] = db["jobs"]
        self.logs: Collection[Log] = db["logs"]
        self.live_logs: Collection[LiveLogPiece] = db["live_logs"]
        self.overrides: Collection[Override] = db["overrides"]
        self.submissions: Collection[SubmissionRecord] = db["submissions"]
        self.extensions: Collection[Extension] = db["extensions"]
        self.adjustments: Collection[Adjustment] = db["adjustments"]
        self.schedules: Collection[Schedule] = db["schedules"]
        self.fetches: Collection[Fetch] = db["fetches"]
        self.deletions: Collection[Deletion] = db["deletions"]

        self.webhooks: Collection[Webhook] = db["webhooks"]
        self.deliveries: Collection[Delivery] = db["deliveries"]

        self.lti_keys: Collection[ToolKey] = db["lti_keys"]
        self.lti_platforms: Collection[Platform] = db["lti_platforms"]
        self.lti_launches: Collection[LaunchRecord] = db["lti_launches"]
        self.lti_ties: Collection[Tie] = db["lti_ties"]
        self.lti_columns: Collection[GradeColumn] = db["lti_columns"]
        self.lti_scores: Collection[Score] = db["lti_scores"]

        self.models: Collection[ModelDocument] = db["models"]
        self.arrivals: Collection[Arrival] = db["arrivals"]
        self.operations: Collection[Operation] = db["operations"]
        self.model_groups: Collection[ModelGroup] = db["model_groups"]
        self.model_logs: Collection[ModelLogPiece] = db["model_logs"]

    @classmethod
    def connect(cls, settings: Settings, *, patient: bool = False) -> Self:
        """Connects lazily. Every write is journaled, by a majority on a replica set.

        Reads go to the primary whatever the URL prefers, since a secondary's may be stale.

        A frozen server is told from a slow operation by the driver's monitor, which breaks off
        all operations once the server has missed its heartbeat by the connect time-out. So an
        operation may take long, and for a `patient` store as long as it needs.
        """
        try:
            client: MongoClient[Any] = MongoClient(
                settings.require("mongodb_url"),
                appname="callboard",
                w="majority",
                journal=True,
                tz_aware=True,
                serverSelectionTimeoutMS=3000,
                connectTimeoutMS=3000,
                heartbeatFrequencyMS=1000,
                socketTimeoutMS=None if patient else 30_000,
            )
        except (ConfigurationError, ValueError) as error:
            raise Invalid(f"CALLBOARD_MONGODB_URL is wrong: {error}") from None
        db = client.get_default_database("callboard", read_preference=ReadPreference.PRIMARY)
        return cls(db, settings)

    @classmethod
    @contextmanager
    def opened(cls, settings: Settings) -> Iterator[Self]:
        """For a command: MongoDB's errors become one line, and the store is closed afterwards."""
        store = cls.connect(settings, patient=True)
        try:
            yield store
        except PyMongoError as error:
            raise unusable(error) from None
        finally:
            store.close()

    def close(self) -> None:
        self.db.client.close()
