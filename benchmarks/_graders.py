"""A course and eight graders that speak `/api/v1`, and answer each job at once."""

import http.client
import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any
from urllib.parse import urlsplit

from callboard.local.system import System, throwaway
from callboard.settings import Settings, variable
from callboard.store import Store

TOKEN = "bench"
GRADERS = [f"grader-{number}" for number in range(8)]
_RESULT = {
    "success": True,
    "results": [{"success": True, "killed": False, "data": {"ExitCode": 0}}],
    "logs": {"stdout": "x" * 1024, "stderr": ""},
}


def connect(url: str) -> http.client.HTTPConnection:
    return http.client.HTTPConnection(urlsplit(url).netloc, timeout=300)


def call(connection: http.client.HTTPConnection, path: str, body: Any = None) -> Any:
    method, payload = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
    connection.request(method, f"/api/v1/{path}", payload, {"Authorization": f"Bearer {TOKEN}"})
    reply = connection.getresponse()
    said = reply.read()
    assert reply.status == 200, (path, reply.status, said)
    return said and json.loads(said)["data"]


@contextmanager
def course() -> Iterator[tuple[System, Store]]:
    """A system with the assignment `bench/hw`."""
    with throwaway(token=TOKEN, cluster_token=TOKEN) as system:
        system.client.courses.create("bench")
        with closing(connect(system.url)) as connection:
            call(connection, "grading_config/bench/hw", {"student_pipeline": [{"image": "a:3"}]})
            for grader in GRADERS:
                call(connection, f"worker/{grader}", {"hostname": grader})
        settings = Settings(mongodb_url=system.env[variable("mongodb_url")])
        with closing(Store.connect(settings)) as store:
            yield system, store


def submit(url: str, jobs: int) -> str:
    roster = {"students_env": [{"STUDENT_ID": f"student-{number}"} for number in range(jobs)]}
    with closing(connect(url)) as connection:
        return str(call(connection, "grading_run/bench/hw", roster)["grading_run_id"])


def drain(url: str, jobs: int) -> float:
    """Grade that many waiting jobs, each exactly once. Gives the jobs a second."""
    turns = iter(range(jobs))
    with closing(connect(url)) as connection:
        for grader in GRADERS:  # they may have expired during another system's trial
            call(connection, f"heartbeat/{grader}", {})

    def grade(grader: str) -> list[str]:
        graded = []
        with closing(connect(url)) as connection:
            for _ in turns:
                graded.append(call(connection, f"grading_job/{grader}")["grading_job_id"])
                call(connection, f"grading_job/{grader}", {"grading_job_id": graded[-1], **_RESULT})
        return graded

    started = time.perf_counter()
    with ThreadPoolExecutor(len(GRADERS)) as pool:
        graded = {job for each in pool.map(grade, GRADERS) for job in each}
    seconds = time.perf_counter() - started
    assert len(graded) == jobs, f"{jobs - len(graded)} jobs were handed out twice"
    return jobs / seconds


def submit_and_drain(url: str, jobs: int) -> float:
    submit(url, jobs)
    return drain(url, jobs)
