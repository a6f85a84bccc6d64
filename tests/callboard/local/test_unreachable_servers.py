"""While MongoDB or Redis is down or frozen, calls say so soon, and all recovers by itself."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import urllib3
import websocket

from tests.support import deploying
from tests.support.api import CLUSTER_TOKEN, OPERATOR_TOKEN
from tests.support.fleet import Fleet
from tests.support.waiting import wait_until

GIVE_UP_SECONDS = 20  # well below an operation's and a prediction's own time-outs
RUNS = "/api/v2/courses/cs1/assignments/echo/runs"
PREDICT = ("POST", "/api/v2/models/echo/predict", {})
NEEDING_MONGODB = [
    ("GET", "/api/v2/courses"),
    ("POST", RUNS, {"students_env": [{}]}),
    ("GET", "/api/v1/worker/cs1/all"),
    ("GET", "/_plugins/_ml/models/any"),
    ("GET", "/v2/models/unseen"),
    ("GET", "/runs"),
]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet() as fleet:
        fleet.start_worker("a")
        fleet.client.courses.create("cs1")
        stage = {"image": "host", "entrypoint": ["true"]}
        fleet.client.assignments.put("cs1", "echo", {"student_pipeline": [stage]})
        deploying.add(fleet.client, "echo", deploying.ECHO, tmp_path_factory.mktemp("model"))
        fleet.client.models.deploy("echo")
        fleet.client.models.wait("echo", timeout=90)
        yield fleet


def call(fleet, method, path, body=None):
    headers = {"Authorization": f"Bearer {OPERATOR_TOKEN}", "Connection": "close"}
    return urllib3.request(
        method, fleet.url + path, json=body, headers=headers, timeout=GIVE_UP_SECONDS, retries=False
    )


def grade(fleet):
    run = fleet.client.runs.submit("cs1", "echo", [{}, {}, {}])
    assert fleet.client.runs.wait(run["id"], timeout=60)["state"] == "complete"


@contextmanager
def outage(fleet, server, how):
    begin, end = (fleet.pause, fleet.resume) if how == "frozen" else (fleet.kill, fleet.revive)
    others = {name: fleet.pid(name) for name in fleet.children if name != server}
    begin(server)
    try:
        yield
    finally:
        end(server)
    wait_until(lambda: call(fleet, "GET", "/readyz").status == 200, "readiness")
    wait_until(lambda: call(fleet, *PREDICT).status == 200, "a prediction", 60)
    grade(fleet)
    assert {name: fleet.pid(name) for name in others} == others


@contextmanager
def refused_meanwhile(fleet, calls, *, down):
    with ThreadPoolExecutor(len(calls) + 1) as pool:
        replies = [pool.submit(call, fleet, *each) for each in [("GET", "/readyz"), *calls]]
        yield
    for reply in replies:
        assert (reply.result().status, reply.result().headers.get("Retry-After")) == (503, "1")
    expected = {"ready": False, "mongodb": "up", "redis": "up", down: "down"}
    assert replies[0].result().json() == expected


@pytest.mark.parametrize("how", ["frozen", "down"])
def test_without_mongodb_every_protocol_answers_503(fleet, how):
    with outage(fleet, "mongodb", how), refused_meanwhile(fleet, NEEDING_MONGODB, down="mongodb"):
        assert call(fleet, "GET", "/healthz").status == 200


def test_without_mongodb_a_websocket_grader_is_told_to_register_later(fleet):
    address = f"ws{fleet.url.removeprefix('http')}/api/v1/worker_ws/rack"
    header = {"Authorization": f"Bearer {CLUSTER_TOKEN}"}
    with outage(fleet, "mongodb", "down"):
        socket = websocket.create_connection(address, GIVE_UP_SECONDS, header=header)
        with socket.sock:
            socket.send(json.dumps({"type": "register", "args": {"hostname": "rack"}}))
            _, said = socket.recv_data()

    assert (int.from_bytes(said[:2]), said[2:]) == (1013, b"MongoDB can't be reached")


@pytest.mark.parametrize("how", ["frozen", "down"])
def test_without_redis_predictions_answer_503_and_grading_goes_on(fleet, how):
    with outage(fleet, "redis", how), refused_meanwhile(fleet, [PREDICT], down="redis"):
        grade(fleet)


def test_an_operation_that_outlasts_the_monitors_patience_is_not_broken_off(fleet):
    slowly = {"_id": "cs1", "$where": "sleep(5000) || true"}
    assert fleet.store.courses.update_one(slowly, {"$set": {"seen": True}}).matched_count == 1
