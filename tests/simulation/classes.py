"""Autograded classes on sick hosts. A student's id, or else their file, says what they earn."""

import io
import zipfile
from functools import cache

from callboard.formats.autograders.spec import Autograder, Format, Kind
from callboard.formats.gradebooks.rosters import Student
from callboard.formats.submissions.classes import blank_submission
from callboard.jobs.runs import RunRequest
from callboard.protocol.job_states import Status

COURSE = "cs1"
FULL = 10
# What a host makes of work that earns some points. `None` is a grader error.
SICKNESSES = {
    "gives zeros": lambda _: 0,
    "gives errors": lambda _: None,
    "gives partial credit": lambda earned: min(earned, 3),
}
_FILE = {"id": "file", "sha256": "0" * 64, "size": 1}
_FINAL_FILE = {"id": "final", "sha256": "1" * 64, "size": 1}
_STAGES = [{"image": "host", "timeout": 10}]
_AUTOGRADER = {
    "file": _FILE,
    "spec": Autograder(Kind.CALLBOARD, Format.GRADESCOPE, _STAGES, max_score=FULL).to_json(),
}
AUTOGRADED = {
    "unsolved": {"student_pipeline": _STAGES, "autograder": _AUTOGRADER},
    "solved": {"student_pipeline": _STAGES, "autograder": {**_AUTOGRADER, "solution": _FILE}},
}


def with_final(config):
    final = {"student_pipeline": _STAGES, "autograder": {**_AUTOGRADER, "file": _FINAL_FILE}}
    return {**config, "autograder": {**config["autograder"], "final": final}}


def is_final(job):
    return job["autograder"]["file"] == _FINAL_FILE


def order_asked(job):
    return job.get("regrade", {}).get("round", 0), job["run"]


def work_that_earns(points, final_points):
    return f"{points} {final_points}".encode()


@cache
def _earnings_in(zipped):
    with zipfile.ZipFile(io.BytesIO(zipped)) as archive:
        return [int(word) for word in archive.read("work.txt").split()]


def request(earnings, key):
    students = [Student(f"{key}/{n} earns {points}") for n, points in enumerate(earnings)]
    received = {"file": _FILE, "received_at": "2026-01-01T00:00:00+00:00"}
    submissions = [blank_submission([student]) | received for student in students]
    return RunRequest([], idempotency_key=key, submissions=submissions)


def earned(store, job):
    student, file = job["submission"]["students"][0]["id"], job["submission"]["file"]
    if file == _FILE:
        return FULL if student == "solution" else int(student.split()[-1])
    (chunk,) = (it for it in store.file_chunks.docs.values() if it["files_id"] == file["id"])
    return _earnings_in(chunk["data"])[is_final(job)]


def verdict(store, job, sickness):
    """The status and the score that a host reports."""
    score = SICKNESSES[sickness](earned(store, job)) if sickness else earned(store, job)
    return Status.GRADER_ERROR if score is None else Status.GRADED, score or 0


def standing(worker, part):
    return worker.get("standing", {}).get(part, [])


def unproven(store, worker_id):
    """The assignments that have had a job, and on whose usual autograder it has no proof."""
    proven = standing(store.workers.docs[worker_id], "proven")
    graded = (it for it in store.jobs.docs.values() if "autograder" in it and not is_final(it))
    return sorted({it["assignment"] for it in graded if it["autograder"]["version"] not in proven})


def is_excused(gradings, promises):
    """Staff cancelled it, hosts failed it every time, it waits, or no healthy host could check."""
    last = max(gradings, key=order_asked)["result"]
    if not all(job["result"] for job in gradings) or last["status"] in ("cancelled", "host_error"):
        return True
    return last["worker"] in promises.taken_on_trust


def check_scores(history):
    """Once a healthy host has proved itself, all work has the score that it earns."""
    store, works = history.world.store, {}
    for job in store.jobs.docs.values():
        if "autograder" in job and job["run"]:
            works.setdefault(job.get("regrade", {}).get("first_job", job["_id"]), []).append(job)
    for gradings in works.values():
        if is_excused(gradings, history.promises) or any(map(is_final, gradings)):
            continue  # the ledger judges a final one
        results = [job["result"] for job in sorted(gradings, key=order_asked)]
        scores = [each["score"] for each in results if each["score"] is not None]
        given, earns = scores[-1] if scores else None, earned(store, gradings[0])
        student = gradings[0]["submission"]["students"][0]["id"]
        history.promises.require(given == earns, 5, f"{student} has {given}, not {earns}")
        if results[-1]["score"] != results[0]["score"]:
            history.world.note("a regrade mended a score")
