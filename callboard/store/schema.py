"""The database's indexes, and readying it at start-up."""

import time
from contextlib import closing

from pymongo import IndexModel
from pymongo.errors import ConnectionFailure, OperationFailure

from callboard.settings import Settings
from callboard.store import Query, Store, migrations, unusable
from callboard.store.outages import is_outage, log_outage

_RETRY_SECONDS = 0.5


def _index(*keys: str, where: Query | None = None, unique: bool = False) -> IndexModel:
    options: Query = {"partialFilterExpression": where} if where else {}
    return IndexModel([(key, 1) for key in keys], unique=unique, **options)


_QUEUED = {"state": "queued"}
_RUNNING = {"state": "running"}
_FINISHED = {"state": "finished"}
_SUBMITTED = {"submission.students.id": {"$exists": True}}
_AUTOGRADED = {"autograder.file.id": {"$exists": True}}

_OF_DECISIONS = [_index("course", "assignment", "_id"), _index("course", "key", "assignment")]

INDEXES: dict[str, list[IndexModel]] = {
    "tokens": [_index("hash"), _index("course", "_id"), _index("person")],
    "enrolments": [
        _index("course", "_id"),
        _index("course", "role", "dropped_at", "_id"),
        _index("course", "keys"),
        _index("course", "group", "_id"),
        _index("keys"),
        _index("link.hash"),
        _index("sign_on"),
        _index("course", "lms_user"),
    ],
    "audit": [_index("target", "_id")],
    "sessions": [_index("expires_at")],
    "sign_in_counts": [_index("expires_at")],
    "invites": [_index("expires_at")],
    "machines": [_index("hash", unique=True)],
    "minutes": [_index("course", "minute"), _index("minute")],
    "fs.files": [
        _index("owner"),
        _index("check_at"),
        _index("uploadDate", where={"check_at": {"$exists": True}}),
    ],
    "logs": [_index("written_at")],
    "fs.chunks": [_index("files_id", "n", unique=True)],
    "workers": [
        _index("alive", "expires_at"),
        _index("alive", "status", "pool"),
        _index("alive", "status", "_id"),
        _index("alive", "_id"),
        _index("alive", "status", "limits"),
        _index("alive", "departure.cause"),
        _index("health.flag", where={"health.flag": {"$gt": ""}}),
        _index("check_at"),
        _index("review_at"),
        _index("revised_at"),
        _index("hostname"),
        _index("health.listed", "hostname"),
        _index("health.failures.work"),
        _index("standing.proven"),
        _index("standing.bars.why", where={"standing.bars.why": {"$gt": ""}}),
    ],
    "models": [
        _index("name", unique=True),
        _index("check_at"),
        _index("fleet"),
        _index("state"),
        _index("replicas.worker"),
        _index("versions.id"),
        _index("versions.file.id"),
        IndexModel("extra.registration", unique=True, sparse=True),
    ],
    "live_logs": [_index("lease", "number"), _index("check_at")],
    "submissions": [
        _index("course", "key", "assignment", "student"),
        _index("course", "assignment", "key", "student"),
    ],
    "overrides": _OF_DECISIONS,
    "extensions": [*_OF_DECISIONS, IndexModel("turn", unique=True, sparse=True)],
    "adjustments": _OF_DECISIONS,
    "schedules": [_index("course", "assignment", "at", unique=True), _index("due_at")],
    "fetches": [
        _index("turns", unique=True),
        _index("course", "assignment", "_id"),
        _index("course", "keys", "assignment"),
        _index("state", "failures", "due_at"),
        _index("due_at"),
        _index("attend_at"),
    ],
    "deletions": [_index("due_at")],
    "webhooks": [_index("course", "_id")],
    "deliveries": [
        _index("state", "webhook", "due_at", where={"state": "pending"}),
        _index("state", "created_at"),
        _index("webhook", "_id"),
    ],
    "lti_platforms": [_index("issuer", "client_id", unique=True)],
    "lti_launches": [_index("expires_at")],
    "lti_ties": [_index("course", "_id"), _index("due_at"), _index("trouble")],
    "lti_columns": [_index("tie"), _index("course", "assignment")],
    "lti_scores": [
        _index("tie", "due_at"),
        _index("tie", "column"),
        _index("course", "state", "_id"),
        _index("course", "_id"),
    ],
    "arrivals": [_index("due_at"), _index("expires_at")],
    "operations": [_index("ending", "model"), _index("created_at")],
    "model_logs": [_index("model", "number", unique=True), _index("model", "replica", "number")],
    "model_groups": [_index("name", unique=True)],
    "assignments": [_index("course", "_id")],
    "runs": [
        _index("course", "idempotency_key", unique=True),
        _index("course", "_id"),
        _index("state", "_id"),
        _index("assignment", "_id"),
        _index("schedule.id", where={"schedule.id": {"$exists": True}}),
        _index("checked_at"),
        IndexModel("turns.id", unique=True, sparse=True),
        _index("cancelling", where={"cancelling": True}),
        _index("unannounced", "finished_at", where={"unannounced": True}),
    ],
    "jobs": [
        # Partial, so that the queue costs the same however many jobs have finished.
        _index("state", "needs", "priority", "rank", "queued_at", where=_QUEUED),
        _index("state", "course", "priority", "rank", "queued_at", where=_QUEUED),
        _index("avoid", where={"avoid": {"$exists": True}}),
        _index("state", "rerun.room", where={"rerun.room": {"$exists": True}}),
        _index("state", "lease.worker", where=_RUNNING),
        _index("state", "lease.expires_at", where=_RUNNING),
        _index("attempts.worker", "finished_at", where=_FINISHED),
        _index("course", "assignment", "finished_at", where=_FINISHED),
        _index("result.status", "finished_at", where=_FINISHED),
        _index("doubt.result.worker", where={"doubt": {"$exists": True}}),
        _index("autograder.version", "finished_at", where={"unconfirmed": {"$exists": True}}),
        _index("autograder.solution.id", where={"autograder.solution.id": {"$exists": True}}),
        _index("run", "state", "phase"),
        _index("run", "_id"),
        _index("run", "result.status", "result.success", where={"result.success": False}),
        _index("regrade.first_job", where={"regrade.first_job": {"$exists": True}}),
        _index("course", "assignment", "submission.students.id", where=_SUBMITTED),
        _index("submission.file.id", where={"submission.file.id": {"$exists": True}}),
        _index("autograder.file.id", "result.possible", where=_AUTOGRADED),
        _index("unannounced", "finished_at", where={"unannounced": True}),
    ],
}


def prepare(store: Store) -> None:
    """Make the database ready for this release. Any number of processes may do so at once."""
    migrations.bring_up_to_date(store)
    for collection, indexes in INDEXES.items():
        store.db[collection].create_indexes(indexes)


def prepare_when_reachable(settings: Settings) -> None:
    """For a role that may be started before MongoDB is. An index may take long to build."""
    while True:
        try:
            with closing(Store.connect(settings, patient=True)) as store:
                return prepare(store)
        except (ConnectionFailure, OperationFailure) as error:
            if not is_outage(error):  # such as a wrong password
                raise unusable(error) from None
            log_outage(error)
            time.sleep(_RETRY_SECONDS)
