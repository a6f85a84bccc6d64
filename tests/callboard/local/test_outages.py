"""A run finishes with one result for each job, whatever is killed while it is under way."""

from contextlib import closing
from http.client import HTTPConnection

import pytest

from tasks.names import CONTROL_QUEUE, SWEEP
from tests.support.api import OPERATOR_TOKEN
from tests.support.fleet import Fleet
from tests.support.waiting import wait_until

STUDENTS = 24
WORKERS = ("a", "b")


@pytest.fixture(scope="module")
def fleet():
    with Fleet() as fleet:
        fleet.start_workers(*WORKERS, slots=2)
        fleet.client.courses.create("cs1")
        stage = {"image": "host", "entrypoint": ["sh", "-c", 'sleep "$SECONDS_"; echo "$STUDENT"']}
        fleet.client.assignments.put("cs1", "echo", {"student_pipeline": [stage]})
        yield fleet


def submit(fleet, students=STUDENTS, first_takes=0.2):
    roster = [{"STUDENT": f"s{number}", "SECONDS_": 0.2} for number in range(students)]
    roster[0]["SECONDS_"] = first_takes
    return fleet.client.runs.submit("cs1", "echo", roster)["id"]


def wait_for_progress(fleet, run_id, **at_least):
    def has_come_far_enough():
        jobs = fleet.client.runs.get(run_id)["jobs"]
        return all(jobs[state] >= count for state, count in at_least.items())

    wait_until(has_come_far_enough, f"jobs {at_least}")


def assert_one_result_each(fleet, run_id, students=STUDENTS):
    assert fleet.client.runs.wait(run_id, timeout=90)["state"] == "complete"
    jobs = list(fleet.client.jobs.list(run_id))
    printed = [fleet.client.jobs.log(job["id"])["stdout"] for job in jobs]
    assert printed == [f"s{number}\n" for number in range(students)]
    for job in jobs:
        assert [attempt["status"] for attempt in job["attempts"]].count("graded") == 1


def test_a_run_finishes_when_redis_is_killed_and_comes_back_empty(fleet):
    run_id = submit(fleet)
    wait_for_progress(fleet, run_id, finished=2, queued=1)
    fleet.kill("redis")
    submitted_meanwhile = submit(fleet, students=2)
    fleet.revive("redis")

    assert_one_result_each(fleet, run_id)
    assert_one_result_each(fleet, submitted_meanwhile, students=2)


def test_a_run_finishes_when_everything_is_killed(fleet):
    run_id = submit(fleet, first_takes=6)  # so that a job is sure to be cut short
    wait_for_progress(fleet, run_id, finished=2, queued=1)
    acknowledged = list(fleet.client.jobs.list(run_id, state="finished"))
    fleet.kill(*reversed(fleet.children))  # workers first, before they can finish it
    fleet.revive(*fleet.children)

    assert_one_result_each(fleet, run_id)
    finished = list(fleet.client.jobs.list(run_id))
    assert all(job in finished for job in acknowledged)
    assert any(len(job["attempts"]) > 1 for job in finished)
    assert "message.dropped" not in fleet.log("a")  # its private queue was idle all along


def test_control_stops_cleanly_on_sigterm(fleet):
    assert fleet.terminate("control") == 0
    assert "Traceback" not in fleet.log("control")
    fleet.revive("control")


def test_a_beat_of_its_own_ticks_and_stops_cleanly_on_sigterm(fleet):
    beat = fleet.child("beat", ["beat"], fleet.env)
    fleet.kill("control")
    fleet.redis.delete(CONTROL_QUEUE)
    beat.start()
    try:
        wait_until(
            lambda: SWEEP.encode() in (fleet.redis.lindex(CONTROL_QUEUE, 0) or b""), "a tick"
        )
    finally:
        beat.stop()
        fleet.revive("control")

    assert beat.exit_status == 0
    assert "Traceback" not in beat.output.read_text()


def test_a_stopping_web_hangs_up_on_idle_connections_and_answers_a_request_under_way(fleet):
    address, body = fleet.url.removeprefix("http://"), b'{"name": "cs2"}'
    headers = {
        "Authorization": f"Bearer {OPERATOR_TOKEN}",
        "Content-Type": "application/json",
        "Content-Length": len(body),
    }
    with closing(HTTPConnection(address)) as busy, closing(HTTPConnection(address)) as idle:
        busy.request("POST", "/api/v2/courses", headers=headers)
        idle.request("GET", "/healthz")
        idle.getresponse().read()

        fleet.roles["web"].ask_to_stop()

        assert idle.sock.recv(1) == b""
        busy.send(body)
        assert busy.getresponse().status == 201
    assert fleet.terminate("web") == 0
    assert "Socket error" not in fleet.log("web")
    fleet.revive("web")
