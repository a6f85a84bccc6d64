"""The steps that delete an assignment or a course."""

import re
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from pymongo.collection import Collection

from callboard.access import audit, sessions
from callboard.courses import assignments, course_files
from callboard.jobs import purging
from callboard.protocol.job_states import RunState
from callboard.store import Query, Store, files
from callboard.store.records.deletions import Deletion
from callboard.store.records.jobs import Job
from callboard.store.records.runs import Run
from callboard.webhooks import hooks

IN_FLIGHT = timedelta(minutes=10)  # for a request that was let in earlier to make its writes
BATCH = 500

# By collection. Each of these has `course`, the first two lists `assignment`, and the first `key`.
OF_A_STUDENT = ("submissions", "extensions", "overrides", "adjustments")
OF_AN_ASSIGNMENT = ("schedules", "fetches", *OF_A_STUDENT)
OF_A_COURSE = ("lti_ties", "assignments", "enrolments", "minutes")
FOR_AN_LMS = ("lti_columns", "lti_scores")  # derived, and so not worth listing to whoever deletes


def contents(store: Store, order: Deletion) -> dict[str, int]:
    kinds = ["runs", *OF_AN_ASSIGNMENT]
    if order["assignment"] is None:
        kinds = ["assignments", "enrolments", *kinds, "webhooks", "tokens"]
    return {kind: count(store, kind, _theirs(order)) for kind in kinds}


def count(store: Store, kind: str, which: Query) -> int:
    """A record that says only that a student handed nothing in is no submission."""
    has_work = {"$or": [{"file": {"$ne": None}}, {"problem": {"$ne": ""}}]}
    return store.db[kind].count_documents(which | has_work if kind == "submissions" else which)


def close(store: Store, order: Deletion) -> None:
    """Mark its record, so that it takes no more work."""
    records, mine = _own_record(store, order)
    archived = {} if order["assignment"] else {"archived_at": order["asked_at"]}
    records.update_one(mine, {"$set": {"deleting": True, **archived}})


def steps(store: Store, order: Deletion) -> Iterator[None]:
    """A record of that name which is not marked is a new one, and nothing of it is touched."""
    records, mine = _own_record(store, order)
    found = records.find_one(mine)
    if found and not found.get("deleting"):
        return
    yield from _contents(store, order)
    if found and order["assignment"]:
        note(store, order, files=assignments.file_ids(assignments.config_of(found)))
        expire_uploads(store, order)
    records.delete_one({**mine, "deleting": True})
    yield from clear_noted(store, order)


def _own_record(store: Store, order: Deletion) -> tuple[Collection[Any], Query]:
    if order["assignment"] is None:
        return store.courses, {"_id": order["course"]}
    return store.assignments, {"_id": assignments.key(order["course"], order["assignment"])}


def _contents(store: Store, order: Deletion) -> Iterator[None]:
    theirs = _theirs(order)
    store.schedules.delete_many(theirs)
    halt(store, order, theirs)
    while some := list(store.runs.find(theirs, ["config"], limit=BATCH)):
        ids = [run["_id"] for run in some]
        audit.forget_regraded(store, order["course"], order["assignment"], ids, lambda _: True)
        yield from remove_runs(store, order, some)
    for kind in (*OF_AN_ASSIGNMENT, *FOR_AN_LMS):
        yield from _in_batches(store.db[kind], theirs)
    whose = re.escape(order["assignment"]) if order["assignment"] else "[^/]+"
    audit.forget_students(store, f"{re.escape(order['course'])}/{whose}", ".+")
    if order["assignment"] is None:
        yield from _rest_of_course(store, order["course"])


def _rest_of_course(store: Store, course: str) -> Iterator[None]:
    theirs, owned = {"course": course}, {"owner": files.course_owner(course)}
    audit.forget_acting(store, theirs)
    sessions.forget(store, theirs)
    for kind in OF_A_COURSE:
        yield from _in_batches(store.db[kind], theirs)
    while ids := [file["_id"] for file in store.files.find(owned, ["_id"], limit=BATCH)]:
        files.remove_all(store, ids)
        yield
    for hook_id in store.webhooks.distinct("_id", theirs):
        store.deliveries.delete_many({"webhook": hook_id})
        hooks.remove(store, hook_id)
    for hashed in store.tokens.distinct("hash", theirs):
        if not store.tokens.find_one({"hash": hashed, "course": {"$ne": course}}):
            store.sessions.delete_many({"token_hash": hashed})
    store.tokens.delete_many(theirs)


def halt(store: Store, order: Deletion, runs: Query) -> None:
    """Or a sweep would take their missing jobs for lost ones, and queue them again."""
    ended = {"state": RunState.CANCELLED, "finished_at": order["asked_at"], "checked_at": None}
    under_way = {**runs, "state": RunState.RUNNING}
    store.runs.update_many(under_way, {"$set": {**ended, **hooks.ANNOUNCED}})
    store.runs.update_many({**runs, "cancelling": True}, {"$unset": {"cancelling": True}})


def remove_runs(store: Store, order: Deletion, runs: list[Run]) -> Iterator[None]:
    """With their jobs. They must have been halted."""
    ids = [run["_id"] for run in runs]
    configs = {run["config"]: assignments.config_of(run) for run in runs}.values()
    note(store, order, files=[it for each in configs for it in assignments.file_ids(each)])
    while found := list(store.jobs.find({"run": {"$in": ids}}, purging.FIELDS, limit=BATCH)):
        _purge(store, order, found)
        yield from clear_noted(store, order)
        yield
    its_hooks = store.webhooks.distinct("_id", {"course": order["course"]})
    store.deliveries.delete_many({"webhook": {"$in": its_hooks}, "subject": {"$in": ids}})
    store.runs.delete_many({"_id": {"$in": ids}})
    yield


def note(store: Store, order: Deletion, **ids: list[str]) -> None:
    """`jobs` and `files` that are to go, before the records that name them do."""
    more = {kind: {"$each": sorted(set(each))} for kind, each in ids.items()}
    store.deletions.update_one({"_id": order["_id"]}, {"$addToSet": more})


def clear_noted(store: Store, order: Deletion) -> Iterator[None]:
    """A file stays if something still names it. If that goes too, it notes the file again."""
    mine, course = {"_id": order["_id"]}, order["course"]
    while (noted := store.deletions.find_one(mine)) and (noted["jobs"] or noted["files"]):
        if ids := noted["jobs"][:BATCH]:
            store.submissions.delete_many({"course": course, "job": {"$in": ids}})
            _purge(store, order, list(store.jobs.find({"_id": {"$in": ids}}, purging.FIELDS)))
            store.deletions.update_one(mine, {"$pullAll": {"jobs": ids}})
        else:
            ids = noted["files"][:BATCH]
            if order["assignment"] or order["ids"]:  # a course's all go at the end
                course_files.remove_if_unused(store, course, ids)
            store.deletions.update_one(mine, {"$pullAll": {"files": ids}})
        yield


def expire_uploads(store: Store, order: Deletion) -> None:
    """A class's download or roster is kept for a day, and may hold what was deleted."""
    recent = {"$gte": order["asked_at"] - files.UNREFERENCED_GRACE, "$lte": order["asked_at"]}
    store.files.update_many(
        {"owner": files.course_owner(order["course"]), "uploadDate": recent, **files.WITH_CONTENT},
        {"$min": {"check_at": order["asked_at"] + IN_FLIGHT}},
    )


def _purge(store: Store, order: Deletion, found: list[Job]) -> None:
    note(store, order, files=[file for job in found for file in purging.files_of(job)])
    purging.purge(store, order["course"], found)


def _theirs(order: Deletion) -> Query:
    of_one = {"assignment": order["assignment"]} if order["assignment"] else {}
    return {"course": order["course"], **of_one}


def _in_batches(collection: Collection[Any], query: Query) -> Iterator[None]:
    while ids := [each["_id"] for each in collection.find(query, ["_id"], limit=10 * BATCH)]:
        collection.delete_many({"_id": {"$in": ids}})
        yield
