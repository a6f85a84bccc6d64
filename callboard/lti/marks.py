"""Tells cheaply whether an assignment's grades may have changed, with no help from any writer.

Submissions and decisions are only ever added, and so are results. So counting them is enough.
Of results, which are large, only the newest are counted.
"""

from collections.abc import Collection
from datetime import datetime, timedelta

from callboard.common.ids import digest
from callboard.courses import extensions
from callboard.grading.terms import Column
from callboard.protocol.job_states import JobState
from callboard.store import Store

_OUT_OF_ORDER = timedelta(minutes=10)  # a result may be stored after one that is dated later
_OF_A_PERSON = ["keys", "role", "dropped_at", "lms_user", "lms_courses"]


def of(store: Store, course: str, names: Collection[str], *, now: datetime) -> dict[str, str]:
    """A hash for each of these assignments that exists."""
    if not names:
        return {}
    stored = list(store.assignments.find({"course": course, "deleting": None}, sort=[("_id", 1)]))
    people = list(store.enrolments.find({"course": course}, _OF_A_PERSON, sort=[("_id", 1)]))
    shared = digest(repr([store.courses.find_one({"_id": course}), stored, people]))
    marks = {}
    spending = ""  # the work that may have spent slip days so far
    for column in sorted(map(Column.of, stored), key=lambda column: column.place):
        if column.name not in names and not column.policy.takes_slip_days:
            continue
        work = _work(store, course, column.name, now)
        if column.policy.takes_slip_days:
            work = spending = digest(spending + work)
        if column.name in names:
            shown = extensions.shown_under(store, course, column.name, column.policy, now)
            marks[column.name] = digest(repr([column.name, shared, work, sorted(shown)]))
    return marks


def _work(store: Store, course: str, assignment: str, now: datetime) -> str:
    its = {"course": course, "assignment": assignment}
    facts = store.submissions, store.extensions, store.overrides, store.adjustments
    finished = its | {"state": JobState.FINISHED}
    # One from before a step back of the clock may be dated after all that are to come.
    so_far = finished | {"finished_at": {"$lte": now}}
    last = store.jobs.find_one(so_far, ["finished_at"], sort=[("finished_at", -1)])
    counts = [each.count_documents(its) for each in facts]
    around = {"finished_at": {"$gt": (last["finished_at"] if last else now) - _OUT_OF_ORDER}}
    counts.append(store.jobs.count_documents(finished | around))
    return repr([counts, last])
