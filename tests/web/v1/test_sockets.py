"""WebSocket graders, against real processes."""

import json
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest
import urllib3
import websocket

from callboard.access import courses_file
from callboard.common import limits
from callboard.common.clock import utcnow
from callboard.common.ids import random_id
from tests.support.api import CLUSTER_TOKEN
from tests.support.broadway import (
    COMPLETE,
    COURSES,
    NOT_STARTED,
    QUEUED,
    SIMPLE,
    STAGED,
    SUCCEEDED,
    result,
)
from tests.support.waiting import wait_until


class Socket:
    def __init__(self, url, worker_id, header):
        self.id = worker_id
        address = f"ws{url.removeprefix('http')}/api/v1/worker_ws/{worker_id}"
        self.raw = websocket.create_connection(address, header=header, timeout=30)

    def say(self, kind, args):
        self.raw.send(json.dumps({"type": kind, "args": args}))

    def hear(self):
        return json.loads(self.raw.recv())

    def register(self):
        self.say("register", {"hostname": "rack"})
        return self.hear()

    def work(self, **overrides):
        job = self.hear()
        self.say("job_result", result(job["grading_job_id"], **overrides))
        return job

    def closing(self):
        opcode, said = self.raw.recv_data()
        assert opcode == websocket.ABNF.OPCODE_CLOSE, said
        return int.from_bytes(said[:2]), said[2:].decode()


class Server:
    def __init__(self, fleet, cleanup):
        self.fleet = fleet
        self._cleanup = cleanup

    def call(self, path, body=None, token="cs1-admin", **options):
        return urllib3.request(
            "GET" if body is None else "POST",
            f"{self.fleet.url}/api/v1/{path}",
            json=body,
            headers={"Authorization": f"Bearer {token}"},
            timeout=30,
            **options,
        )

    def start(self, students=1, config=SIMPLE):
        name = random_id()
        self.call(f"grading_config/cs1/{name}", config)
        reply = self.call(f"grading_run/cs1/{name}", {"students_env": [{}] * students})
        return reply.json()["data"]["grading_run_id"]

    def status(self, run):
        return self.call(f"grading_run_status/cs1/{run}").json()["data"]

    def connect(self, worker_id=None, token=f"Bearer {CLUSTER_TOKEN}"):
        socket = Socket(self.fleet.url, worker_id or random_id(), {"Authorization": token})
        self._cleanup.callback(socket.raw.shutdown)
        return socket

    def grader(self, worker_id=None):
        socket = self.connect(worker_id)
        assert socket.register() == {"success": True}
        return socket

    def worker(self, socket):
        return self.fleet.store.workers.find_one({"_id": socket.id})

    def wait_for_end(self, run):
        wait_until(lambda: self.status(run)["state"] == COMPLETE, "the run to end")
        return self.status(run)


@pytest.fixture
def server(fleet):
    courses_file.apply(fleet.store, COURSES, now=utcnow())
    with ExitStack() as cleanup:
        yield Server(fleet, cleanup)
    connected = {"alive": True, "kind": "broadway_socket"}
    wait_until(lambda: not fleet.store.workers.find_one(connected), "the graders to leave")


def test_jobs_are_pushed_one_at_a_time_and_without_the_key_logs(server):
    run = server.start(2, {"student_pipeline": [{"image": "a", "logs": True, "timeout": 5}]})
    grader = server.grader()
    job = grader.hear()
    assert list(job) == ["grading_job_id", "stages"]
    assert sorted(job["stages"][0]) == ["env", "image", "timeout"]

    grader.raw.ping("alive")
    assert grader.raw.recv_data(control_frame=True) == (websocket.ABNF.OPCODE_PONG, b"alive")
    assert QUEUED in server.status(run)["student_jobs_state"].values()
    grader.say("job_result", result(job["grading_job_id"]))
    grader.work()

    assert list(server.wait_for_end(run)["student_jobs_state"].values()) == [SUCCEEDED] * 2


@pytest.mark.parametrize(
    ("token", "why"), [("cs1-admin", "invalid token format"), ("Bearer cs1-admin", "invalid token")]
)
def test_a_bad_token_is_closed_after_the_upgrade(server, token, why):
    assert server.connect(token=token).closing() == (1008, why)


def test_a_request_that_is_no_handshake_is_refused(server):
    assert server.call("worker_ws/g", token=CLUSTER_TOKEN).status == 400


def test_a_live_id_is_refused_and_its_owner_stays(server):
    owner = server.grader()
    twin = server.connect(owner.id)

    assert twin.register() == {"success": False}
    assert twin.closing() == (1002, f"worker id '{owner.id}' already exists")
    run = server.start()
    owner.work()
    server.wait_for_end(run)


@pytest.mark.parametrize(
    "message", ["{", "[]", '{"type": "what", "args": {}}', '{"type": "register", "args": {}}']
)
def test_nonsense_is_closed_as_an_internal_error(server, message):
    socket = server.connect()
    socket.raw.send(message)
    assert socket.closing() == (1011, "internal error")


def test_a_result_out_of_turn_is_closed_with_its_reason(server):
    stranger, lost, repeating = server.connect(), server.grader(), server.connect()
    for socket in (stranger, lost):
        socket.say("job_result", result("nonsense"))
    assert stranger.closing() == (1002, "submitting before registering")
    assert lost.closing() == (1002, "job with the given ID not found")

    server.start()
    repeating.register()
    repeating.say("job_result", result(repeating.work()["grading_job_id"]))
    assert repeating.closing() == (1002, NOT_STARTED)


def test_a_closed_socket_frees_its_id_and_its_job_at_once(server):
    run, first = server.start(), server.grader()
    job = first.hear()["grading_job_id"]
    heir = server.grader()

    first.raw.shutdown()

    assert heir.work()["grading_job_id"] == job
    assert server.worker(first)["departure"]["cause"] == "disconnected"
    server.wait_for_end(run)
    server.grader(first.id)


def test_a_grader_outlives_our_shorter_interval_and_a_ping_revives_it(server):
    grader = server.grader()
    joined = server.worker(grader)
    assert (joined["expires_at"] - joined["last_seen"]).total_seconds() == 20
    grader.raw.ping()
    wait_until(lambda: server.worker(grader)["last_seen"] > joined["last_seen"], "the ping")

    server.fleet.store.workers.update_one({"_id": grader.id}, {"$set": {"alive": False}})
    run = server.start()
    grader.raw.ping()

    grader.work()
    server.wait_for_end(run)


def test_jobs_that_an_http_result_releases_reach_an_idle_socket_and_its_stream(server):
    run, polling = server.start(2, STAGED), random_id()
    server.call(f"worker/{polling}", {"hostname": "h"}, CLUSTER_TOKEN)
    pre = server.call(f"grading_job/{polling}", token=CLUSTER_TOKEN).json()["data"]
    grader = server.grader()
    server.call(f"grading_job/{polling}", result(pre["grading_job_id"]), CLUSTER_TOKEN)

    first = grader.hear()["grading_job_id"]
    second = list(server.status(run)["student_jobs_state"])[1]
    stream = server.call(f"stream/cs1/{second}", preload_content=False)
    grader.say("job_result", result(first))
    grader.work(), grader.work()

    assert [line for line in stream.read().decode().splitlines() if "state" in line] == [
        f'data: {{"type": "state", "data": "{state}"}}' for state in ("STARTED", "FINISHED")
    ]
    server.wait_for_end(run)


def test_a_huge_log_costs_neither_the_result_nor_the_socket(server):
    run, grader = server.start(2), server.grader()
    job = grader.work(logs={"stdout": "x" * 20 * limits.MIB + "end"})["grading_job_id"]
    grader.work()
    server.wait_for_end(run)
    assert server.call(f"grading_job_log/cs1/{job}").json()["data"]["stdout"].endswith("xend")


def test_a_message_past_the_limit_is_closed_as_too_big(server):
    socket, piece = server.connect(), b" " * limits.MIB
    frame = websocket.ABNF(0, 0, 0, 0, websocket.ABNF.OPCODE_CONT, 1, piece).format()
    socket.raw.send_frame(websocket.ABNF.create_frame("{", websocket.ABNF.OPCODE_TEXT, fin=0))
    for _ in range(limits.REPORT_BODY_BYTES // len(piece)):
        socket.raw.sock.sendall(frame)
    assert socket.closing() == (1009, "message too big")


def test_a_client_that_sends_all_of_too_large_a_body_reads_413_and_keeps_its_connection(server):
    headers = {"Authorization": "Bearer cs1-admin"}
    with closing(HTTPConnection(server.fleet.url.removeprefix("http://"), timeout=30)) as client:
        for body, status in [(b" " * (limits.JSON_BODY_BYTES + 1), 413), (b"{", 400)]:
            client.request("POST", "/api/v1/grading_config/cs1/hw", body, headers)
            reply = client.getresponse()
            assert (reply.status, json.load(reply)["status"]) == (status, "fail")


def test_stopping_the_server_costs_a_graders_job_no_attempt(server):
    run, grader = server.start(), server.grader()
    job = grader.hear()["grading_job_id"]

    server.fleet.terminate("web")

    assert grader.closing() == (1001, "the server is stopping")
    (attempt,) = server.fleet.store.jobs.find_one({"_id": job})["attempts"]
    assert attempt["excused"]
    server.fleet.revive("web")
    server.grader(grader.id).work()
    server.wait_for_end(run)
