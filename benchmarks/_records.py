"""Fills a database with a fleet and its past, far faster than running one would.

One worker and one run go through the real rules. The rest are copies under new ids.
"""

import contextlib
import dataclasses
import io
import tempfile
import zipfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

from callboard.access import courses
from callboard.access.viewers import OPERATOR
from callboard.common.ids import random_id, time_ordered_id
from callboard.courses import assignments, course_files
from callboard.fleet import registration, workers
from callboard.fleet.registration import Offer
from callboard.formats.autograders.grades import Check, Grade
from callboard.grading import autograders, submitting
from callboard.jobs import attempts, phases, runs
from callboard.local import servers
from callboard.models.desired_state import DesiredState, Placement
from callboard.models.records import Model, ModelState, Replica, ReplicaState, Version
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Phase, Status
from callboard.protocol.worker_states import Departure
from callboard.settings import Settings
from callboard.store import Store, schema, submission_records
from callboard.store.records.jobs import Job
from callboard.store.records.runs import Run
from callboard.store.records.workers import Worker
from tasks.dispatch import Dispatcher

COURSE = "cs1"
CLASS_SIZE = 100
_MODELS = 30
_ABILITIES = ["bubblewrap", "files"]
_MANIFEST = '[[stages]]\nrun = "true"\n[results]\nformat = "gradescope"\n'


def fill(store: Store, tens: int, now: datetime) -> None:
    """For each of `tens`: 10 workers, and 1,000 jobs in 10 runs, a day's worth. Always 30 models.

    One worker in ten is dead. One run in ten is under way, with 18 jobs running and 82 waiting.
    """
    worker, run, samples = _originals(store, now)
    names = [f"w{number:04}" for number in range(10 * tens)]
    store.workers.insert_many({**worker, "_id": name} for name in names)
    for name in names[9::10]:
        registration.end(store, workers.get(store, name), Departure.EXPIRED, now=now)
    for number in range(_MODELS):
        add_model(store, f"m{number:03}", names[10 * (number % tens) :][:3], now)
    for ten in range(tens):
        own = names[10 * ten : 10 * ten + 9]
        for age in range(10):
            at = now - timedelta(hours=2.4 * age, seconds=ten + 1)
            states = ["running"] * 18 + ["queued"] * 82 if age == 0 else ["finished"] * CLASS_SIZE
            _copy_run(store, run, f"hw{ten}-{age}", [samples[s] for s in states], own, at)


def add_large_run(store: Store, students: int, now: datetime) -> str:
    """Finished a week ago. It follows `fill`."""
    sample = store.jobs.find_one({"state": "finished"})
    run = runs.get(store, sample["run"], OPERATOR)
    return _copy_run(store, run, "large", [sample] * students, ["gone"], now - timedelta(days=7))


def put_autograder(store: Store, course: str, name: str, now: datetime, **overrides: float) -> None:
    with zipfile.ZipFile(bundle := io.BytesIO(), "w") as archive:
        archive.writestr("callboard.toml", _MANIFEST)
    autograders.put(store, course, name, [bundle.getvalue()], overrides, now=now)


def submit_class(
    store: Store, course: str, assignment: str, names: dict[str, str], now: datetime
) -> str:
    """A run of an autograder, for students' names by id."""
    put_autograder(store, course, assignment, now)
    file = course_files.put(store, course, [b"work"], 4, now=now)
    blank = {"source": "", "late": False, "submitted_at": None, "notes": [], "problem": ""}
    submissions = [
        {**blank, "file": file, "students": [{"id": student, "name": name, "email": ""}]}
        for student, name in names.items()
    ]
    return submitting.submit_class(store, course, assignment, submissions, None, now=now).value


def graded(*checks: Check, stdout: str = "") -> Report:
    grade = Grade(sum(c.score or 0 for c in checks), sum(c.max_score or 0 for c in checks))
    grade.tests.extend(checks)
    return Report(Status.GRADED, success=True, grade=dataclasses.asdict(grade), stdout=stdout)


def _originals(store: Store, now: datetime) -> tuple[Worker, Run, dict[str, Job]]:
    """A worker, a run, and a job in each state. None of them stays stored."""
    courses.create(store, COURSE, now=now)
    worker = registration.register(
        store, "w", Offer("host", abilities=_ABILITIES, slots=2), now=now
    )
    run_id = submit_class(store, COURSE, "hw", dict.fromkeys("abc", "A Student"), now)
    first, _ = (attempts.claim(store, worker, now=now).value for _ in range(2))
    report = graded(*(Check(f"test {n}", n > 2, n > 2, 1) for n in range(10)), stdout="ok\n")
    attempts.finish(store, first, first["lease"]["id"], report, now=now)
    samples = {job["state"]: job for job in store.jobs.find()}
    originals = (
        workers.get(store, "w", with_history=True),
        runs.get(store, run_id, OPERATOR),
        samples,
    )
    for collection in (store.workers, store.runs, store.jobs, store.submissions):
        collection.delete_many({})
    return originals


def _copy_run(
    store: Store, run: Run, assignment: str, samples: list[Job], on: list[str], at: datetime
) -> str:
    run_id, is_over = time_ordered_id(at), samples[0]["state"] == "finished"
    original = assignments.get(store, COURSE, "hw")
    key = assignments.key(COURSE, assignment)
    store.assignments.insert_one(original | {"_id": key, "name": assignment})
    own = {"_id": run_id, "idempotency_key": run_id, "assignment": assignment, "created_at": at}
    own["sizes"] = run["sizes"] | {"student": len(samples)}
    own |= {"state": "complete", "finished_at": at, "checked_at": None} if is_over else {}
    store.runs.insert_one(run | own)
    jobs = [
        _copy_job(sample, run_id, index, on[index % len(on)], at) | {"assignment": assignment}
        for index, sample in enumerate(samples)
    ]
    store.jobs.insert_many(jobs)
    receipt = submission_records.receipt(jobs[0]["submission"], None)
    store.submissions.insert_many(
        record
        for job in jobs
        for record in submission_records.records(
            COURSE, assignment, run_id, job["_id"], job["submission"], receipt
        )
    )
    return run_id


def _copy_job(sample: Job, run_id: str, index: int, worker: str, at: datetime) -> Job:
    job = sample | {"_id": phases.job_id(run_id, Phase.STUDENT, index), "run": run_id}
    job |= {"index": index, "rank": index, "queued_at": at}
    student = sample["submission"]["students"][0] | {"id": f"s{index:05}"}
    job["submission"] = sample["submission"] | {"students": [student]}
    job["attempts"] = [attempt | {"worker": worker} for attempt in sample["attempts"]]
    if sample["lease"]:
        job["lease"] = sample["lease"] | {"worker": worker}
    if sample["result"]:
        job |= {"result": sample["result"] | {"worker": worker}, "finished_at": at}
    return job


def add_model(store: Store, name: str, worker_ids: list[str], now: datetime) -> Model:
    """Deployed at version 2, after version 1."""
    model = Model(random_id(), name, now, state=ModelState.DEPLOYED, deployed_versions=[1, 2])
    file = {"id": random_id(), "sha256": "0" * 64, "size": 1000}
    model.versions = [Version(random_id(), number, now, file) for number in (1, 2)]
    model.wanted, model.target = DesiredState(2, Placement(len(worker_ids))), len(worker_ids)
    for worker in (workers.get(store, worker_id) for worker_id in worker_ids):
        place = worker["_id"], worker["incarnation"]
        model.replicas.append(Replica(random_id(), *place, 2, 0, ReplicaState.READY, now))
    model.note("deploy", "asked", now)
    store.models.insert_one({**model.to_doc(), "history": model.events})
    return model


@contextlib.contextmanager
def stores() -> Iterator[tuple[Store, Store, Dispatcher]]:
    """Two empty databases on one real MongoDB."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="callboard-")))
        mongodb, redis = servers.mongodb(folder), servers.redis(folder)
        for server in (mongodb, redis):
            server.start()
            stack.callback(server.remove_socket)
            stack.callback(server.kill)
            server.wait_until_ready()
        settings = [Settings(mongodb_url=f"{mongodb.url}/{n}", token="benchmark") for n in "ab"]
        small, large = (stack.enter_context(Store.opened(each)) for each in settings)
        for store in (small, large):
            schema.prepare(store)
        yield small, large, Dispatcher.connect(redis.url)
