"""What became of an assignment's fetches, and what staff can do about those that went wrong."""

from datetime import datetime

from callboard.common.errors import Conflict, NotFound
from callboard.common.text import folded, quoted
from callboard.courses import assignments, course_settings, students
from callboard.formats.submissions.git_refs import is_hash
from callboard.grading import regrade_history
from callboard.grading.git import records
from callboard.jobs import jobs
from callboard.protocol.fetch_states import PENDING, FetchState
from callboard.store import Query, Store
from callboard.store.paging import Cursor, Page, page
from callboard.store.records.fetches import Fetch
from callboard.store.records.jobs import Job


class Shown(Fetch):
    fixed_late: bool
    needs_attention: bool


def shown(fetch: Fetch, now: datetime) -> Shown:
    needs_attention = fetch["attend_at"] is not None and fetch["attend_at"] <= now
    return {
        **fetch,
        "fixed_late": records.was_fixed_late(fetch),
        "needs_attention": needs_attention,
    }


def listing(
    store: Store,
    course: str,
    assignment: str,
    cursor: Cursor,
    *,
    student: str | None = None,
    attention: bool = False,
    now: datetime,
) -> Page[Shown]:
    """Newest first."""
    assignments.get(store, course, assignment)
    which: Query = {"course": course, "assignment": assignment}
    if student:
        which = records.of_students(course, assignment, [students.find(store, course, student).id])
    if attention:
        which["attend_at"] = {"$lte": now}
    found = page(store.fetches, which, cursor, newest_first=True)
    return Page([shown(each, now) for each in found.items], found.next)


def commit_of(store: Store, job: Job) -> str | None:
    """The one that it grades, if its files came from git."""
    if "submission" not in job:
        return None
    its = {"course": job["course"], "assignment": job["assignment"]}
    its["job"] = regrade_history.first_job(job)
    theirs = {"key": {"$in": list(map(folded, jobs.student_ids(job)))}}
    found = store.submissions.find_one({**its, **theirs}, ["commit"])
    return found.get("commit") if found else None


def count_needing_attention(store: Store, course: str, assignment: str, *, now: datetime) -> int:
    return store.fetches.count_documents(_chosen(store, course, assignment, None, now))


def retry(
    store: Store,
    course: str,
    assignment: str,
    fetch_id: str | None,
    *,
    current_tip: bool = False,
    now: datetime,
) -> int:
    """One fetch, or else all that need attention and went wrong. Gives how many.

    Each keeps its time, and any commit that it has fixed unless the `current_tip` is wanted.
    """
    course_settings.require_open(store, course)
    left = [FetchState.TAKEN] if fetch_id else [FetchState.TAKEN, FetchState.SKIPPED]
    which = _chosen(store, course, assignment, fetch_id, now) | {"state": {"$nin": left}}
    found = list(store.fetches.find(which))
    if fetch_id and not found:
        raise Conflict("it has been taken already")
    for fetch in found:
        unchanged = {"_id": fetch["_id"], "state": fetch["state"], "tries": fetch["tries"]}
        store.fetches.update_one(unchanged, {"$set": _again(fetch, current_tip, now)})
    return len(found)


def _again(fetch: Fetch, current_tip: bool, now: datetime) -> Query:
    again: Query = {"due_at": now, "failures": 0, "give_up_at": now + records.PATIENCE}
    if fetch["state"] in PENDING:  # a control may be storing the commit that it has
        return again
    again |= {"state": FetchState.FIXED, "problem": "", "insists": True, "attend_at": None}
    again["lacks_files"] = False
    if fetch["commit"] is None or (current_tip and not is_hash(fetch["ref"])):
        again |= {"state": FetchState.ASKED, "commit": None, "fixed_at": None}
    return again


def dismiss(
    store: Store, course: str, assignment: str, fetch_id: str | None, *, now: datetime
) -> int:
    """Staff have seen one fetch, or else all that have ended. It changes no grade."""
    course_settings.require_open(store, course)
    which = _chosen(store, course, assignment, fetch_id, now) | {"due_at": None}
    return store.fetches.update_many(which, {"$set": {"attend_at": None}}).modified_count


def _chosen(
    store: Store, course: str, assignment: str, fetch_id: str | None, now: datetime
) -> Query:
    assignments.get(store, course, assignment)
    theirs = {"course": course, "assignment": assignment}
    if fetch_id is None:
        return {**theirs, "attend_at": {"$lte": now}}
    if store.fetches.find_one({**theirs, "_id": fetch_id}, ["_id"]) is None:
        raise NotFound(f"assignment {quoted(assignment)} has no fetch {quoted(fetch_id)}")
    return {**theirs, "_id": fetch_id}
