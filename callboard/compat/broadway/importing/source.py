"""Broadway's databases, which are only read, and the shapes of their documents."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any, Generic, Self, TypeVar, cast

from bson import ObjectId
from marshmallow import EXCLUDE, Schema, fields
from marshmallow.validate import OneOf, Range
from pymongo import MongoClient
from pymongo.collection import Collection
from pymongo.errors import PyMongoError

from callboard.common import schemas
from callboard.common.errors import Invalid, NotFound, Unavailable
from callboard.common.schemas import Flag, Text
from callboard.common.text import quoted
from callboard.compat.broadway.importing.documents import (
    CheckedJob,
    CheckedRun,
    CheckedWorker,
    Unchecked,
)
from callboard.protocol.job_states import Phase
from callboard.store import briefly

PHASES = {
    "pre processing job": Phase.PRE,
    "student grading job": Phase.STUDENT,
    "post processing job": Phase.POST,
}

_ZONE_STEP = timedelta(minutes=15)
_FARTHEST_ZONE = timedelta(hours=14)
_INSERT_DELAY = timedelta(minutes=1)
_Checked = TypeVar("_Checked")


class Source:
    def __init__(
        self, client: MongoClient[Unchecked], primary: str = "AG", logs: str = "logs"
    ) -> None:
        self.client = client
        self.courses = client[primary]["course"]
        self.configs = client[primary]["assignment_config"]
        self.runs = client[primary]["grading_run"]
        self.jobs = client[primary]["grading_job"]
        self.workers = client[primary]["worker_node"]
        self.logs = client[logs]["job_log"]

    @classmethod
    def connect(cls, url: str, primary: str, logs: str) -> Self:
        """Refuses a server that can't be read, or that holds nothing of Broadway's."""
        try:
            client: MongoClient[Unchecked] = MongoClient(
                url,
                tz_aware=True,
                unicode_decode_error_handler="replace",
                serverSelectionTimeoutMS=5000,
            )
            source = cls(client, primary, logs)
        except (PyMongoError, ValueError) as error:
            raise Invalid(f"Broadway's MongoDB address or database is wrong: {error}") from None
        try:
            mains = (source.courses, source.configs, source.runs, source.workers)
            found = any(each.find_one({}, ["_id"]) for each in mains)
        except PyMongoError as error:
            client.close()
            raise Unavailable(f"Broadway's MongoDB can't be read: {briefly(error)}") from None
        if not found:
            client.close()
            raise NotFound(f"database {quoted(primary)} holds nothing of Broadway's")
        return source


def ids_by(collection: Collection[Unchecked], reference: str) -> dict[str, list[Any]]:
    """Broadway indexes only `_id`, so references are followed through one scan, kept in memory."""
    found = defaultdict(list)
    for document in collection.find({}, [reference], sort=[("_id", 1)]):
        found[str(document.get(reference))].append(document["_id"])
    return dict(found)


def fetch(collection: Collection[Unchecked], ids: Iterable[Any]) -> Iterator[Unchecked]:
    return collection.find({"_id": {"$in": list(ids)}}, sort=[("_id", 1)])


def zone_offset(document_id: object, written_at: datetime | None) -> timedelta:
    """Broadway stores its local time as if it were UTC; an ObjectId holds the true time."""
    if not isinstance(document_id, ObjectId) or written_at is None:
        return timedelta(0)
    apart = written_at - document_id.generation_time
    offset = round(apart / _ZONE_STEP) * _ZONE_STEP
    is_a_zone = abs(offset) <= _FARTHEST_ZONE and abs(apart - offset) <= _INSERT_DELAY
    return offset if is_a_zone else timedelta(0)


class _Json(fields.Raw):
    """Whatever JSON can say. Anything else that BSON holds becomes text."""

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> Any:
        return json.loads(json.dumps(value, default=str), parse_constant=str)


def _objects() -> fields.List[Any]:
    return fields.List(_Json(validate=_is_object), load_default=list)


def _is_object(value: object) -> None:
    fields.Dict().deserialize(value)


def _date() -> fields.DateTime:
    return fields.DateTime(load_default=None)


class _Stored(Schema, Generic[_Checked]):
    class Meta:
        unknown = EXCLUDE

    def read(self, document: Unchecked) -> _Checked:
        """Broadway stores `null` for whatever is unset. Raises `Invalid`."""
        given = {key: value for key, value in document.items() if value is not None}
        return cast(_Checked, {**schemas.load(self, given), "_id": document["_id"]})


class _Course(_Stored[Unchecked]):
    tokens = fields.List(fields.Raw(allow_none=True), load_default=list)
    query_tokens = fields.List(fields.Raw(allow_none=True), load_default=list)


class _Config(_Stored[Unchecked]):
    env = _Json()
    student_pipeline = _Json()
    pre_processing_pipeline = _Json()
    post_processing_pipeline = _Json()


class _Run(_Stored[CheckedRun]):
    state = Text(load_default="")
    assignment_id = Text(required=True)
    started_at = _date()
    finished_at = _date()
    students_env = _objects()
    pre_processing_env = _Json(load_default=dict, validate=_is_object)
    post_processing_env = _Json(load_default=dict, validate=_is_object)


class _Job(_Stored[CheckedJob]):
    type = fields.String(required=True, validate=OneOf(PHASES))
    worker_id = Text(load_default=None)
    queued_at = _date()
    started_at = _date()
    finished_at = _date()
    success = Flag(load_default=False)
    results = _objects()
    stages = _objects()


class _Worker(_Stored[CheckedWorker]):
    worker_hostname = Text(load_default="")
    last_seen = _date()
    jobs_processed = fields.Integer(load_default=0, validate=Range(min=0))
    use_ws = Flag(load_default=False)


COURSE, CONFIG, RUN, JOB, WORKER = _Course(), _Config(), _Run(), _Job(), _Worker()
