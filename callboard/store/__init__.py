"""MongoDB, the only record."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeAlias

from pymongo import MongoClient
from pymongo.collection import Collection
from pymongo.database import Database
from pymongo.errors import BulkWriteError, ConfigurationError, PyMongoError

from callboard.common.errors import Invalid, Unavailable
from callboard.settings import Settings

Doc: TypeAlias = dict[str, Any]

DUPLICATE_KEY = 11000  # MongoDB's error code


def within(courses: list[str] | None) -> Doc:
    """Matches the records of these courses; `None` stands for all of them."""
    return {} if courses is None else {"course": {"$in": courses}}


def insert_missing(collection: Collection[Doc], documents: list[Doc]) -> None:
    """Insert those whose ids are not taken, and leave the others as they are."""
    try:
        collection.insert_many(documents, ordered=False)
    except BulkWriteError as error:
        only_repeats = all(each["code"] == DUPLICATE_KEY for each in error.details["writeErrors"])
        if not only_repeats or error.details.get("writeConcernErrors"):
            raise


def count_by(collection: Collection[Doc], query: Doc, field: str) -> Counter[str]:
    counting = [{"$match": query}, {"$group": {"_id": f"${field}", "count": {"$sum": 1}}}]
    return Counter({group["_id"]: group["count"] for group in collection.aggregate(counting)})


def unusable(error: PyMongoError) -> Unavailable:
    cause = str(error).split(" (configured timeouts")[0].split(", full error")[0]
    return Unavailable(f"can't use MongoDB at CALLBOARD_MONGODB_URL: {cause}")


class Store:
    """The collections, and the settings that the rules over them follow."""

    def __init__(self, db: Database[Doc], settings: Settings) -> None:
        self.db = db
        self.settings = settings
        self.meta: Collection[Doc] = db["meta"]

        self.courses: Collection[Doc] = db["courses"]
        self.tokens: Collection[Doc] = db["tokens"]
        self.audit: Collection[Doc] = db["audit"]
        self.sessions: Collection[Doc] = db["sessions"]
        self.minutes: Collection[Doc] = db["minutes"]

        self.files: Collection[Doc] = db["fs.files"]
        self.file_chunks: Collection[Doc] = db["fs.chunks"]

        self.workers: Collection[Doc] = db["workers"]

        self.assignments: Collection[Doc] = db["assignments"]
        self.runs: Collection[Doc] = db["runs"]
        self.jobs: Collection[Doc] = db["jobs"]
        self.logs: Collection[Doc] = db["logs"]
        self.live_logs: Collection[Doc] = db["live_logs"]
        self.overrides: Collection[Doc] = db["overrides"]

        self.webhooks: Collection[Doc] = db["webhooks"]
        self.deliveries: Collection[Doc] = db["deliveries"]

        self.models: Collection[Doc] = db["models"]
        self.arrivals: Collection[Doc] = db["arrivals"]
        self.operations: Collection[Doc] = db["operations"]
        self.model_groups: Collection[Doc] = db["model_groups"]

    @classmethod
    def connect(cls, settings: Settings, *, patient: bool = False) -> Self:
        """Connects lazily. Every write is journaled, by a majority on a replica set.

        A frozen server is told from a slow operation by the driver's monitor, which breaks off
        all operations once the server has missed its heartbeat by the connect time-out. So an
        operation may take long, and for a `patient` store as long as it needs.
        """
        try:
            client: MongoClient[Doc] = MongoClient(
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
        return cls(client.get_default_database("callboard"), settings)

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
