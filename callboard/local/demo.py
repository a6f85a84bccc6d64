"""The demo: a class is graded and a model served while a worker dies. Every outcome is checked."""

import csv
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from callboard.client.jobs import JobSummary
from callboard.client.waiting import poll
from callboard.common.errors import CallboardError
from callboard.common.shipped import shipped
from callboard.local.system import System

WORKERS = ("ash", "birch", "cedar")
HEARTBEAT_INTERVAL = 1.5  # seconds; a real fleet is more patient

_SLOTS = 2
_PATIENCE_SECONDS = 120
_STAGE = {
    "image": "host",
    "entrypoint": [
        "sh",
        "-c",
        'printf %s "$PROGRAM" > roman.py && exec python3 -c "$CHECK" roman.py',
    ],
    "timeout": 7,
    "memory": "128m",
}
# None of these is among the questions that the model was trained on.
_QUESTIONS = {
    "Python says there is a syntax error and won't run my file": "build",
    "My program crashes with an IndexError on 400": "crash",
    "Why does my loop time out?": "slow",
    "It prints IIII but the test expected IV": "wrong-answer",
    "Can I have an extension on the deadline?": "logistics",
}


class Surprise(CallboardError):
    """An outcome of the demo is not the expected one."""


class Grade(NamedTuple):
    status: str
    score: str  # empty if there is none


def examples() -> Path:
    return shipped("examples")


class Demo:
    """`tell` is given each step's headline, and `show` the table that goes with one."""

    def __init__(
        self,
        system: System,
        tell: Callable[[str], None],
        show: Callable[[list[dict[str, object]]], None],
    ) -> None:
        self._system = system
        self._client = system.client
        self._tell = tell
        self._show = show
        self._folder = examples() / "class"
        with (self._folder / "expected.csv").open(encoding="utf-8") as table:
            self._students = list(csv.DictReader(table))

    def run(self) -> None:
        """Raises `Surprise` at the first outcome that is wrong."""
        self._start_workers()
        run_id = self._submit_class()
        slow_job, victim = self._kill_a_worker_mid_job(run_id)
        self._see_the_job_move(slow_job, victim)
        self._bring_back(victim)
        self._check_grades(run_id)
        self._deploy_model()
        self._ask_model()

    def _start_workers(self) -> None:
        for worker in WORKERS:
            self._system.start_worker(worker, "--slots", _SLOTS)
        self._system.wait_for_workers(*WORKERS)
        self._tell(f"Three workers have joined: {', '.join(WORKERS)}.")

    def _submit_class(self) -> str:
        check = (self._folder / "autograder" / "check.py").read_text("utf-8")
        programs = [
            self._folder / "submissions" / s["student"] / "roman.py" for s in self._students
        ]
        self._client.courses.create("cs101")
        config = {"student_pipeline": [_STAGE], "env": {"CHECK": check}}
        self._client.assignments.put("cs101", "roman", config)
        roster = [{"PROGRAM": program.read_text("utf-8")} for program in programs]
        run = self._client.runs.submit("cs101", "roman", roster)
        self._tell(f"Grading {len(roster)} programs that print Roman numerals, each in a sandbox.")
        return run["id"]

    def _kill_a_worker_mid_job(self, run_id: str) -> tuple[str, str]:
        """The first student's program takes two seconds, which is time enough to catch it."""
        job_id = next(self._client.jobs.list(run_id))["id"]
        job = self._wait_for_job(job_id, lambda job: bool(job["attempts"]))
        victim = job["attempts"][0]["worker"]
        self._system.workers[victim].kill()
        self._tell(f"Killed {victim} (SIGKILL) while it ran {self._students[0]['student']}'s job.")
        return job_id, victim

    def _see_the_job_move(self, job_id: str, victim: str) -> None:
        job = self._wait_for_job(job_id, lambda job: job["attempts"][0]["status"] is not None)
        expect("the killed attempt", job["attempts"][0]["status"], "host_error")
        expect(f"that {victim} is alive", self._client.workers.get(victim)["alive"], False)
        self._tell(f"{victim} missed two heartbeats, so its jobs went back in the queue.")
        job = self._wait_for_job(job_id, lambda job: job["result"] is not None)
        heir = job["attempts"][-1]["worker"]
        expect("that the job moved", heir != victim, True)
        self._tell(f"{self._students[0]['student']}'s job finished on {heir}.")

    def _bring_back(self, victim: str) -> None:
        self._system.start_worker(victim, "--slots", _SLOTS)
        self._system.wait_for_workers(victim)
        rows = sorted(self._client.workers.list(), key=lambda row: row["id"])
        self._tell(f"Started {victim} again. It is back under its id, as one row:")
        self._show([{"worker": r["id"], "alive": r["alive"], "status": r["status"]} for r in rows])
        expect("the workers", [(r["id"], r["alive"]) for r in rows], [(w, True) for w in WORKERS])
        expect(f"{victim}'s status", self._client.workers.resume(victim)["status"], "active")
        self._tell(f"A worker that died holding work cools down. Resumed {victim} by hand.")

    def _check_grades(self, run_id: str) -> None:
        run = self._client.runs.wait(run_id, timeout=_PATIENCE_SECONDS)
        jobs = list(self._client.jobs.list(run_id))
        expect("the run", (run["state"], len(jobs)), ("complete", len(self._students)))
        graded = [(s, job, self._grade(job)) for s, job in zip(self._students, jobs, strict=True)]
        self._tell("The run is complete, with one result for each student:")
        self._show([_row(*each) for each in graded])
        for student, _, grade in graded:
            expected = Grade(student["status"], student["score"])
            expect(f"{student['student']}'s grade", grade, expected)

    def _deploy_model(self) -> None:
        self._client.models.add("triage", examples() / "models" / "triage")
        self._client.models.deploy("triage")
        model = self._client.models.wait("triage", timeout=_PATIENCE_SECONDS)
        ready = sorted(each["worker"] for each in model["replicas"] if each["state"] == "READY")
        expect("the workers that serve the model", ready, list(WORKERS))
        self._tell("Deployed a classifier of students' questions on all three workers:")

    def _ask_model(self) -> None:
        answers = {text: self._client.models.predict("triage", text) for text in _QUESTIONS}
        self._show(
            [
                {"question": text, "label": answer["output"]["label"], "by": answer["worker"]}
                for text, answer in answers.items()
            ]
        )
        for text, answer in answers.items():
            expect(f"the label of {text!r}", answer["output"]["label"], _QUESTIONS[text])

    def _grade(self, job: JobSummary) -> Grade:
        result = job["result"]
        assert result is not None  # the run is complete
        if result["status"] in ("timed_out", "out_of_memory"):
            return Grade(result["status"], "0")
        if not result["success"]:  # not the student's fault, so not a zero
            return Grade(result["status"], "")
        tests = json.loads(self._client.jobs.log(job["id"])["stdout"])["tests"]
        return Grade(result["status"], str(sum(test["score"] for test in tests)))

    def _wait_for_job(self, job_id: str, is_done: Callable[[JobSummary], bool]) -> JobSummary:
        return poll(lambda: self._client.jobs.get(job_id), is_done, "a job", _PATIENCE_SECONDS)


def _row(student: dict[str, str], job: JobSummary, grade: Grade) -> dict[str, object]:
    return {
        "student": student["student"],
        "status": grade.status,
        "score": grade.score and f"{grade.score:>2}/10",
        "ran on": " then ".join(attempt["worker"] for attempt in job["attempts"]),
        "the program": student["program"],
    }


def expect(what: str, seen: object, expected: object) -> None:
    if seen != expected:
        raise Surprise(f"{what} should be {expected!r}, but is {seen!r}")
