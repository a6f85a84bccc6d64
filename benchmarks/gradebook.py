"""A gradebook's pages with 2,000 students beside 200, and an export's memory.

Each student has 10 submissions to each of 20 assignments, with a late penalty and slip days. One in
five is always late, and one in twenty has extensions. One student's records go through the real
rules, and the rest are copies under new ids, with no log and no tests.
"""

import functools
import io
import tracemalloc
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Any

from benchmarks import _records
from benchmarks.harness import Figure, interleaved, timed
from callboard.access import courses
from callboard.common.clock import utcnow
from callboard.courses import assignments, extensions, policy_edits, roster_loading
from callboard.fleet import registration
from callboard.fleet.registration import Offer
from callboard.formats.autograders.grades import Check
from callboard.formats.gradebooks.rosters import Student
from callboard.grading import breakdowns, submitting
from callboard.jobs import attempts
from callboard.store import Store, schema
from web.app import create_app
from web.context import Services

_STUDENTS, _ASSIGNMENTS, _SUBMISSIONS = 2000, 20, 10
_EXPORTED_STUDENTS = 5000
_PAGES = {
    "the course's gradebook": "/api/v2/courses/cs1/gradebook?limit=25&after=s00100",
    "the last assignment's grades": "/api/v2/courses/cs1/assignments/hw19/grades?limit=25",
    "one student's standing": "/api/v2/courses/cs1/assignments/hw19/standing?student=s00100",
}
_POLICY = {"late_penalty": "10%/day", "slip_days": 3}


def measure() -> Iterator[Figure]:
    now = utcnow()
    with _records.stores() as (small, large, dispatcher):
        clients = {}
        for side, store, students in (
            ("small", small, _STUDENTS // 10),
            ("large", large, _STUDENTS),
        ):
            _fill(store, "cs1", students, [_SUBMISSIONS] * _ASSIGNMENTS, now)
            clients[side] = create_app(Services(store, dispatcher, lambda: now)).test_client()
            clients[side].environ_base["HTTP_AUTHORIZATION"] = f"Bearer {store.settings.token}"
        for name, page in _PAGES.items():
            trials = {
                side: timed(functools.partial(_get, it, page)) for side, it in clients.items()
            }
            times = interleaved(trials, repeats=7)
            yield Figure(name, times["large"], "ms", times["small"], "the small", at_most=2)

        _fill(small, "cs2", _EXPORTED_STUDENTS, [1, _SUBMISSIONS], now)
        one, ten = (
            _peak_megabytes(
                functools.partial(breakdowns.grades_csv, small, "cs2", name, None, False)
            )
            for name in ("hw00", "hw01")
        )
        name = f"Python's peak in an export of {_EXPORTED_STUDENTS * _SUBMISSIONS:,} submissions"
        yield Figure(name, ten, "MB", one, "that of one for each student", at_most=2)


def _get(client: Any, page: str) -> None:
    reply = client.get(page)
    assert reply.status_code == 200, reply.text


def _peak_megabytes(export: Callable[[], str]) -> float:
    tracemalloc.start()
    try:
        assert export().count(",graded,") == _EXPORTED_STUDENTS
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def _fill(store: Store, course: str, students: int, submissions: list[int], now: datetime) -> None:
    """An assignment for each of `submissions`, with that many from each student."""
    ids = [f"s{number:05}" for number in range(students)]
    courses.create(store, course, now=now)
    roster_loading.load(store, course, "\n".join(["netid", *ids]).encode(), now=now)
    job, record = _originals(store, course, now)
    original = assignments.get(store, course, "hw")
    store.assignments.delete_one({"_id": original["_id"]})
    store.jobs.drop_indexes()  # they are built faster afterwards
    for number, each_has in enumerate(submissions):
        name, due = f"hw{number:02}", now + timedelta(days=7 * number)
        assignments.put(store, course, name, assignments.config_of(original), now=now)
        policy_edits.edit(store, course, name, _POLICY | {"due": due.isoformat()}, now=now)
        jobs, records = [], []
        for place, student in enumerate(ids):
            start = due - timedelta(days=3 if place % 5 else 2)
            submission = {"students": [{"id": student}], "notes": []}
            for turn in range(each_has):
                job_id, at = (
                    f"{course}-{name}-{student}-{turn}",
                    start + timedelta(hours=6 * turn),
                )
                jobs.append(job | {"_id": job_id, "assignment": name, "submission": submission})
                own = {"student": student, "key": student, "group": [student], "assignment": name}
                times = {"received_at": at, "submitted_at": at}
                records.append(
                    record | own | times | {"_id": f"{job_id}/{own['student']}", "job": job_id}
                )
        store.jobs.insert_many(jobs)
        store.submissions.insert_many(records)
        grant, why = extensions.Grant(days=1), {"reason": "ill", "by": "staff", "now": now}
        (first,) = extensions.grant(store, course, name, grant, student=ids[0], **why)
        store.extensions.insert_many(
            first | {"_id": first["_id"] + it, "student": it, "key": it} for it in ids[20::20]
        )
    store.jobs.create_indexes(
        [it for it in schema.INDEXES["jobs"] if "regrade.first_job" in it.document["key"]]
    )


def _originals(store: Store, course: str, now: datetime) -> tuple[dict[str, Any], dict[str, Any]]:
    """A graded job and its submission. Neither stays stored."""
    _records.put_autograder(store, course, "hw", now, max_score=10)
    offer = Offer("host", abilities=["bubblewrap", "files"], slots=1)
    worker = registration.register(store, f"{course}-worker", offer, now=now)
    upload = {"answer.txt": io.BytesIO(b"work")}
    submitting.submit_one(store, course, "hw", Student("s00000"), upload, None, now=now)
    job = attempts.claim(store, worker, now=now).value
    attempts.finish(
        store, job, job["lease"]["id"], _records.graded(Check("", True, 8, 10)), now=now
    )
    job = store.jobs.find_one_and_delete(
        {"_id": job["_id"]}, {"stages": False, "autograder.spec": False}
    )
    return dict(job), dict(store.submissions.find_one_and_delete({"job": job["_id"]}))
