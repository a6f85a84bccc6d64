"""Models that load well and answer badly, slowly or too much, on one real fleet."""

import json
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import pytest

from callboard.client import CallboardError, DeployFailed
from callboard.common.errors import PredictionFailed, TimedOut
from callboard.protocol import prediction_wire as wire
from tests.support import onnx_models
from tests.support.api import OPERATOR_TOKEN
from tests.support.deploying import BROKEN, ECHO, RAISING, add, under_load
from tests.support.waiting import wait_until

# It logs each run, raises on bad input or once its process is marked, and can be held up.
MOODY = """
import os, time
from pathlib import Path

class Model:
    def predict(self, payload):
        folder = Path({folder!r})
        with open(folder / "runs", "a") as runs:
            print(payload.get("echo"), file=runs)
        if payload.get("bad") or (folder / str(os.getpid())).exists():
            raise ValueError("no good")
        while payload.get("hold") and not (folder / "release").exists():
            time.sleep(0.01)
        time.sleep(payload.get("seconds", 0))
        return {"echo": payload.get("echo"), "pid": os.getpid()}
"""
CRASHING = """
import os

class Model:
    def predict(self, payload):
        os._exit(3)
"""


@pytest.fixture
def models(fleet):
    for worker in "ab":
        if worker not in fleet.workers or fleet.pid(worker) is None:
            fleet.start_worker(worker, slots=0)
    yield fleet.client.models
    fleet.client.models.delete("m", force=True)


@pytest.fixture
def deploy(fleet, models, tmp_path):
    def deploy(source, **options):
        add(fleet.client, "m", source.replace("{folder!r}", repr(str(tmp_path))), tmp_path)
        models.deploy("m", **options)
        return models.wait("m")

    return deploy


def ids(model):
    return {replica["id"] for replica in model["replicas"]}


def runs(folder):
    return (folder / "runs").read_text().split()


def counted(models, requests):
    def traffic():
        return (found := models.traffic("m"))["requests"] == requests and found

    return wait_until(traffic, f"{requests} requests to be counted")


@pytest.mark.parametrize("replicas", [3, 1])
def test_a_version_that_always_raises_is_rolled_back_and_no_caller_sees_it(
    fleet, models, deploy, replicas
):
    deploy(ECHO, replicas=replicas)

    with under_load(fleet.client, "m") as load:
        wait_until(lambda: len(load.answers) > 100, "some traffic")
        with pytest.raises(DeployFailed, match=r"another version answered.*back to version 1"):
            deploy(RAISING)

    assert load.errors == []
    assert {answer["version"] for answer in load.answers} == {1}
    assert "always" in models.get("m")["versions"][1]["rejected"]
    assert "Model m was rolled back to version 1" in json.dumps(fleet.cli_json("status"))
    if replicas == 1:
        with pytest.raises(DeployFailed, match="rolled back to version 1"):
            deploy(BROKEN)


def test_a_version_that_loads_and_then_crashes_on_every_request_is_rolled_back(models, deploy):
    deploy(ECHO, replicas=1)
    deploy(CRASHING)

    def answer():
        with suppress(CallboardError):
            return models.predict("m", {})

    assert wait_until(answer, "the good version to be back")["version"] == 1
    assert "exited with status 3" in models.get("m")["versions"][1]["rejected"]


def test_a_replica_that_starts_raising_is_replaced_and_no_caller_sees_it(
    fleet, models, deploy, tmp_path
):
    before = ids(deploy(MOODY, replicas=3))

    def is_replaced():
        model = models.get("m")
        return model["state"] == "DEPLOYED" and ids(model) != before and model

    with under_load(fleet.client, "m") as load:
        (tmp_path / str(models.predict("m", {})["output"]["pid"])).touch()
        model = wait_until(is_replaced, "the sick replica to be replaced")

    assert load.errors == []
    (sick,) = before - ids(model)
    assert f"replica {sick} failed requests that others answered" in model["failures"][0]["reason"]


def test_a_flood_of_bad_input_is_seldom_run_twice_and_restarts_nothing(models, deploy, tmp_path):
    before = ids(deploy(MOODY, replicas=2))

    for _ in range(300):
        with pytest.raises(PredictionFailed, match=r"no good.*replica \w+ of version 1, on worker"):
            models.predict("m", {"bad": True})

    assert 300 < len(runs(tmp_path)) < 450
    assert counted(models, 300)["rescued"] == 0
    assert ids(models.get("m")) == before


def test_a_model_that_opts_out_runs_a_request_once_and_every_error_is_counted(
    fleet, models, deploy, tmp_path
):
    deploy(MOODY, replicas=2, second_opinions=False)
    calls = [({}, {})] * 12 + [({"bad": True}, {})] * 4 + [({}, {"version": 7})] * 3
    calls += [({"seconds": 0.3}, {"timeout": 0.1})]

    for payload, options in calls:
        with suppress(CallboardError):
            models.predict("m", payload, **options)
    for _ in range(2):
        with post(fleet, "{") as connection:
            assert b" 400 " in connection.recv(100)

    traffic = counted(models, 22)
    assert (traffic["errors"], len(runs(tmp_path))) == (10, 17)
    outcomes = {"ok": 12, "prediction_failed": 4, "not_found": 3, "timed_out": 1, "invalid": 2}
    assert traffic["outcomes"] == outcomes
    assert traffic["since"] in fleet.cli("model", "show", "m").stdout


def post(fleet, body, query=""):
    address = urlsplit(fleet.url)
    connection = socket.create_connection((address.hostname, address.port), timeout=30)
    head = f"Host: x\r\nAuthorization: Bearer {OPERATOR_TOKEN}\r\nContent-Length: {len(body)}"
    path = f"/api/v2/models/m/predict{query}"
    connection.sendall(f"POST {path} HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
    return connection


def test_the_requests_of_callers_who_hang_up_never_run(fleet, models, deploy, tmp_path):
    queue = wire.queue_key(deploy(MOODY, replicas=1)["id"])

    with post(fleet, '{"hold": true, "echo": "held"}'):
        wait_until((tmp_path / "runs").exists, "the replica to be busy")
        with ExitStack() as callers:
            for _ in range(5):
                callers.enter_context(post(fleet, '{"echo": "gone"}'))
            wait_until(lambda: fleet.redis.llen(queue) == 5, "the requests to wait")
        assert counted(models, 5)["outcomes"] == {"abandoned": 5}
        (tmp_path / "release").touch()
        models.predict("m", {"echo": "last"})

    assert runs(tmp_path) == ["held", "last"]


def test_a_large_request_lets_a_small_one_by_and_stops_when_nobody_waits(fleet, models, tmp_path):
    models.add("m", onnx_models.slow_embedding(tmp_path))
    models.deploy("m", replicas=1)
    model, texts = models.wait("m"), ["today is sunny " * 170] * 1000

    def is_busy():
        return fleet.redis.exists(wire.held_key(model["id"]))

    with post(fleet, json.dumps(texts), "?timeout=600"):
        wait_until(is_busy, "the large request to begin")
        models.predict("m", "today is sunny", timeout=10)
        assert counted(models, 1)["errors"] == 0
        assert is_busy()
    wait_until(lambda: not is_busy(), "the work to stop with its caller gone", timeout=10)

    with pytest.raises(TimedOut):
        models.predict("m", texts, timeout=0.5)
    wait_until(lambda: not is_busy(), "the work to stop at its deadline", timeout=10)
    assert (ids(models.get("m")), models.get("m")["failures"]) == (ids(model), [])


def test_the_last_replica_serves_through_a_drain_until_its_successor_is_ready(
    fleet, models, deploy
):
    fleet.start_worker("old", slots=0, labels={"gpu": "yes"})
    deploy(ECHO, labels={"gpu": "yes"})

    with under_load(fleet.client, "m") as load:
        warning = fleet.cli("worker", "drain", "old").stderr
        fleet.start_worker("new", slots=0, labels={"gpu": "yes"})
        wait_until(lambda: fleet.pid("old") is None, "the drained worker to exit")

    assert "Model m has nowhere to go, and goes down at the deadline: no active worker" in warning
    assert (load.errors, load.fewest_ready) == ([], 1)
    assert models.predict("m", {})["worker"] == "new"

    fleet.client.workers.drain("new", deadline=0.5)
    wait_until(lambda: fleet.pid("new") is None, "the drain's deadline to end the replica")


@pytest.mark.slow
def test_a_canary_gets_its_share_and_outlives_control_and_redis(fleet, models, deploy, tmp_path):
    deploy(ECHO, replicas=2)
    add(fleet.client, "m", ECHO, tmp_path)
    fleet.cli("model", "deploy", "m", "--canary", "10%", "--wait")

    assert "2 of 2, and 1 of version 2" in fleet.cli("model", "show", "m").stdout

    def shares():
        with ThreadPoolExecutor(4) as pool:
            return Counter(pool.map(lambda _: models.predict("m", {})["version"], range(2000)))

    first = shares()
    assert 140 <= first[2] <= 260
    assert {it["version"]: it["requests"] for it in counted(models, 2000)["versions"]} == first

    fleet.kill("control")
    fleet.redis.flushall()
    assert 140 <= shares()[2] <= 260
    fleet.revive("control")

    with under_load(fleet.client, "m") as load:
        fleet.cli("model", "promote", "m", "--wait")
    assert load.errors == []
    assert [replica["version"] for replica in models.get("m")["replicas"]] == [2, 2]


@pytest.mark.slow
def test_replicas_follow_a_load_step_up_and_back_to_zero_though_control_and_redis_fail(
    fleet, models, deploy
):
    def has(count):
        model = models.get("m")
        return model["state"] == "DEPLOYED" and len(model["replicas"]) == count

    deploy(ECHO, min_replicas=0, max_replicas=4, scale_down_after=5)
    wait_until(lambda: has(0), "the idle model to have no replica")

    with under_load(fleet.client, "m", clients=16) as load:
        wait_until(lambda: models.get("m")["target"], "scaling to begin")
        fleet.kill("control")
        fleet.redis.flushall()
        wait_until(lambda: has(4), "four replicas")
        fleet.revive("control")
        answered = len(load.answers)
        wait_until(lambda: len(load.answers) > answered + 1000, "the load to last")
    wait_until(lambda: has(0), "the replicas to go again")

    assert load.errors == []
    steps = [it["cause"] for it in models.history("m") if it["event"] == "autoscaled"]
    counts = [int(step.split()[3]) for step in steps]
    peak = counts.index(4)
    assert counts[: peak + 1] == sorted(counts[: peak + 1])
    assert counts[peak:] == sorted(counts[peak:], reverse=True)
