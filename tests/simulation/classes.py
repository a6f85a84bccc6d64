"""Autograded classes on sick hosts. A student's id says what their work earns."""

from callboard.formats.autograders.spec import Autograder, Format, Kind
from callboard.formats.gradebooks.rosters import Student
from callboard.formats.submissions.classes import blank_submission
from callboard.jobs.runs import RunRequest
from callboard.protocol.job_states import Status

FULL = 10
# What a host makes of work that earns some points. `None` is a grader error.
SICKNESSES = {
    "gives zeros": lambda _: 0,
    "gives errors": lambda _: None,
    "gives partial credit": lambda earned: min(earned, 3),
}
_FILE = {"id": "file", "sha256": "0" * 64, "size": 1}
_STAGES = [{"image": "host", "timeout": 10}]
_AUTOGRADER = {
    "file": _FILE,
    "spec": Autograder(Kind.CALLBOARD, Format.GRADESCOPE, _STAGES, max_score=FULL).to_json(),
}
AUTOGRADED = {
    "unsolved": {"student_pipeline": _STAGES, "autograder": _AUTOGRADER},
    "solved": {"student_pipeline": _STAGES, "autograder": {**_AUTOGRADER, "solution": _FILE}},
}


def request(earnings, key):
    students = [Student(f"{key}/{n} earns {points}") for n, points in enumerate(earnings)]
    received = {"file": _FILE, "received_at": "2026-01-01T00:00:00+00:00"}
    submissions = [blank_submission([student]) | received for student in students]
    return RunRequest([], idempotency_key=key, submissions=submissions)


def earned(job):
    student = job["submission"]["students"][0]["id"]
    return FULL if student == "solution" else int(student.split()[-1])


def verdict(job, sickness):
    """The status and the score that a host reports."""
    score = SICKNESSES[sickness](earned(job)) if sickness else earned(job)
    return Status.GRADER_ERROR if score is None else Status.GRADED, score or 0


def standing(worker, part):
    return worker.get("standing", {}).get(part, [])


def has_proved_itself(store, worker_id):
    """On every version that has had a job."""
    versions = {
        job["autograder"]["version"] for job in store.jobs.docs.values() if "autograder" in job
    }
    return versions <= set(standing(store.workers.docs[worker_id], "proven"))


def check_scores(history):
    """Once a healthy host has proved itself, all work has the score that it earns."""
    store, works = history.world.store, {}
    for job in store.jobs.docs.values():
        if "autograder" in job and job["run"]:
            works.setdefault(job["submission"]["students"][0]["id"], []).append(job)
    for student, gradings in works.items():
        gradings.sort(key=lambda job: (job.get("regrade", {}).get("round", 0), job["run"]))
        results = [job["result"] for job in gradings]
        last = results[-1]
        # Staff cancelled it, hosts failed it every time, or it says that it waits for a worker.
        if None in results or last["status"] in ("cancelled", "host_error"):
            continue
        if last["worker"] in history.promises.taken_on_trust:
            continue
        scores = [each["score"] for each in results if each["score"] is not None]
        given = scores[-1] if scores else None
        history.promises.require(given == earned(gradings[0]), 5, f"{student} has {given}")
        if len(gradings) > 1 and last["score"] != results[0]["score"]:
            history.world.note("a regrade mended a score")
