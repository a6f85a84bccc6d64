"""Students' own runs go ahead of bulk work, which still gets a share."""

from datetime import datetime, timedelta

from callboard.common import limits
from callboard.common.errors import Invalid
from callboard.jobs import queue
from callboard.protocol.job_states import Priority
from callboard.store import Query, Store
from callboard.store.records.jobs import Job
from callboard.store.records.workers import Worker

# Once the first bulk job in line has waited this long, bulk gets one claim in `SHARE`.
PATIENCE = timedelta(minutes=1)
SHARE = 10


# What runs and jobs store. Lower goes first.
LEVELS = {Priority.STUDENT: 0, Priority.BULK: 10}
BY_LEVEL = {level: priority for priority, level in LEVELS.items()}


def usual(students: int) -> Priority:
    """The priority of a run that names none."""
    return Priority.STUDENT if students == 1 else Priority.BULK


def level(priority: Priority, students: int) -> int:
    if priority is Priority.STUDENT and students > limits.STUDENT_PRIORITY_JOBS:
        raise Invalid(
            f"a run with the priority 'student' takes at most {limits.STUDENT_PRIORITY_JOBS} "
            f"students, and this one has {students}"
        )
    return LEVELS[priority]


def starved(store: Store, worker: Worker, claimable: Query, *, now: datetime) -> Query | None:
    """Matches the bulk jobs that this claim is owed to, if it is. Most claims read nothing here."""
    if worker.get("bulk_passed_over", 0) % SHARE != SHARE - 1:
        return None
    bulk = {**claimable, "priority": LEVELS[Priority.BULK]}
    first = store.jobs.find_one(bulk, ["queued_at"], sort=queue.ORDER)
    return bulk if first and now - first["queued_at"] >= PATIENCE else None


def passed_over_after(worker: Worker, job: Job) -> int:
    """The worker's `bulk_passed_over` once it has this job: its students' jobs in a row."""
    if job["priority"] == LEVELS[Priority.BULK]:
        return 0
    return worker.get("bulk_passed_over", 0) + 1
