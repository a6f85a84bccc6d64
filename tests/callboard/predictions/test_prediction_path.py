"""Real replica processes and a real Redis, with the model's document written by hand."""

import dataclasses
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace

import psutil
import pytest

from callboard.common.clock import utcnow
from callboard.common.documents import to_document
from callboard.common.errors import (
    NotFound,
    NotServing,
    Overloaded,
    PredictionFailed,
    TimedOut,
    Unavailable,
)
from callboard.common.ids import random_id
from callboard.models.records import Model, ModelState, Replica, ReplicaState, Version
from callboard.predictions import stats
from callboard.predictions.predictor import Predictor
from callboard.protocol import prediction_wire as wire
from callboard.store import Store
from tasks.app import connect_redis
from tests.support import junk, onnx_models
from tests.support.processes import is_gone
from tests.support.waiting import wait_until
from workers.gpus import Gpus
from workers.kept_replica import Supplies
from workers.replicas import Replicas
from workers.serving import process
from workers.serving.launch import State
from workers.serving.process import ReplicaProcess

SPEC = {"runtime": "python", "root": "", "max_batch": 32, "threads": 1}
PUPPET = """
import os, subprocess, time
from pathlib import Path

class Model:
    def predict(self, payload):
        return self.predict_batch([payload])[0]

    def predict_batch(self, payloads):
        if "crash" in payloads:
            os._exit(3)
        if "slow" in payloads:
            time.sleep(1)
        if "hold" in payloads:
            self.helper = subprocess.Popen(["sleep", "120"])
            Path(f"held-by-{os.getpid()}").touch()
            while not Path("release").exists():
                time.sleep(0.01)
        return [{"echo": it, "batch": len(payloads), "env": dict(os.environ)} for it in payloads]

    def check_health(self):
        assert not Path("sick").exists(), "out of GPU memory"
"""


class Stage:
    """One model, `m`, whose replicas the test starts."""

    def __init__(self, store, redis, broker_url, folder):
        self.store, self.redis, self.broker_url = store, redis, broker_url
        self.folder = onnx_models.python(folder, PUPPET)
        self.replicas, self.pool = [], ThreadPoolExecutor(16)
        self.predictor = Predictor(store, redis)
        self.record()

    def record(self, versions=(1,)):
        now = utcnow()
        self.model = Model(random_id(), "m", now, state=ModelState.DEPLOYED)
        self.model.versions = [Version(random_id(), number, now) for number in (1, 2, 3)]
        self.model.replicas = [
            Replica("r", "w", "1", n, 0, ReplicaState.READY, now) for n in versions
        ]
        self.store.models.delete_many({})
        self.store.models.insert_one(self.model.to_doc())

    def launch(self, version=1):
        place = {"model_id": self.model.id, "version": version, "worker": f"w{len(self.replicas)}"}
        return {"replica_id": random_id(), "spec": SPEC, "broker_url": self.broker_url, **place}

    def start(self, version=1, **options):
        replica = ReplicaProcess.start(folder=self.folder, **self.launch(version), **options)
        self.replicas.append(replica)
        wait_until(lambda: replica.status.state is not State.LOADING, "the replica to load")
        return replica

    def predict(self, payload, **options):
        found = self.predictor.predict("m", json.dumps(payload).encode(), **options)
        return json.loads(found.body) | {"worker": found.worker, "version": found.version}

    def ask(self, payload, **options):
        return self.pool.submit(self.predict, payload, **options)

    def hold(self, **options):
        """A request that a replica is running, and will be until `release`."""
        held = self.ask("hold", **options)
        wait_until(lambda: list(self.folder.glob("held-by-*")), "a replica to take the request")
        return held

    def release(self):
        (self.folder / "release").touch()

    def wait_for_queue(self, length):
        queue = wire.queue_key(self.model.id)
        wait_until(lambda: self.redis.llen(queue) == length, f"{length} requests to be queued")


@pytest.fixture
def stage(real_store, real_redis, redis_server, tmp_path):
    store = Store(real_store.db, dataclasses.replace(real_store.settings, predict_queue=8))
    stage = Stage(store, real_redis, redis_server.url, tmp_path)
    yield stage
    for replica in stage.replicas:
        replica.stop(0)
        assert replica.wait(30)
    stage.predictor.close()


def test_a_replica_batches_what_is_waiting_and_inherits_no_token(stage, monkeypatch):
    monkeypatch.setenv("CALLBOARD_CLUSTER_TOKEN", "the-workers-secret")
    waiting = [stage.ask(n) for n in range(5)]
    stage.wait_for_queue(5)

    stage.start()

    answers = [request.result() for request in waiting]
    assert [(it["echo"], it["batch"]) for it in answers] == [(n, 5) for n in range(5)]
    assert "the-workers-secret" not in str(answers[0]["env"])


def test_a_request_that_names_a_version_gets_that_one(stage):
    stage.record(versions=(1, 2))
    stage.start(1), stage.start(2)

    assert [stage.predict(0, version=n)["version"] for n in (2, 2, 1, 1)] == [2, 2, 1, 1]
    with pytest.raises(NotServing, match="version 3 of model 'm' is not deployed"):
        stage.predict(0, version=3)
    with pytest.raises(NotFound, match="no version 4"):
        stage.predict(0, version=4)


def test_a_request_held_by_a_killed_replica_is_answered_by_another(stage):
    first = stage.start()
    held = stage.hold()
    stage.start()

    os.kill(first.pid, signal.SIGKILL)
    assert first.wait(30)
    stage.release()

    assert held.result()["worker"] == "w1"
    assert first.status == (State.FAILED, "the replica's process was ended by signal 9 (Killed)")


def test_a_replica_and_its_children_die_with_the_agent_and_another_answers(stage):
    agent_code = (
        "import json, pathlib, sys; from workers.serving.process import ReplicaProcess as R;"
        "R.start(folder=pathlib.Path(sys.argv[1]), **json.loads(sys.argv[2])).wait()"
    )
    arguments = [str(stage.folder), json.dumps(stage.launch() | {"worker": "doomed"})]
    with subprocess.Popen([sys.executable, "-c", agent_code, *arguments]) as agent:
        try:
            held = stage.hold()
            replica, helper = psutil.Process(agent.pid).children(recursive=True)
        finally:
            agent.kill()
    wait_until(lambda: is_gone(replica) and is_gone(helper), "the replica and its child to die")
    stage.release()
    stage.start()

    assert held.result()["worker"] == "w0"


def test_a_request_that_crashes_replicas_gets_three_and_takes_no_other_with_it(stage):
    poison = stage.ask("crash")
    stage.wait_for_queue(1)
    innocent = stage.ask("fine")

    for _ in range(3):
        wait_until(
            lambda: stage.redis.llen(wire.queue_key(stage.model.id)) == 2 - innocent.done(),
            "the requests to be queued again",
        )
        assert stage.start().wait(30)
    survivor = stage.start()

    with pytest.raises(PredictionFailed, match="3 replicas of model 'm' died"):
        poison.result()
    assert innocent.result()["echo"] == "fine"
    assert survivor.status.state is State.READY


def test_a_request_is_sent_again_when_redis_is_emptied(stage):
    waiting = stage.ask("kept")
    stage.wait_for_queue(1)

    stage.redis.flushall()
    stage.start()

    assert waiting.result()["echo"] == "kept"


def test_a_forged_reply_does_not_stop_the_reading_of_true_ones(stage):
    waiting = stage.ask("true", timeout=20)
    stage.wait_for_queue(1)
    request = wire.Request.decode(stage.redis.lindex(wire.queue_key(stage.model.id), 0))
    answers = wire.answers_key(request.id[: wire.SENDER_LENGTH])
    stage.redis.rpush(answers, *junk.JUNK, *junk.forged_replies())

    stage.start()

    assert waiting.result()["echo"] == "true"


def test_junk_among_a_models_figures_is_passed_over(real_redis):
    recorder, sample = stats.Recorder(), stats.Sample("ok", "w", 0.2, 0.1)
    recorder.record("id", sample)
    recorder.flush(real_redis)
    real_redis.rpush("predict.id.recent", *junk.JUNK, '["ok", "w", NaN, 1]', '["ok", "w", [], 1]')
    wrong = {b"\xff": 1, "bucket 99": 1, "bucket x": 1, "outcome ok v": "inf", "seconds": "x"}
    real_redis.hset("predict.id.counts", mapping=wrong)

    found = stats.read(real_redis, ["id"])["id"]

    assert (found.requests, sum(found.buckets)) == (1, 1)
    assert [each for each in found.recent if each.worker == "w"] == [sample]


def test_a_stopping_replica_finishes_its_request_and_takes_no_other(stage):
    replica = stage.start()
    held = stage.hold()
    later = stage.ask("later")
    stage.wait_for_queue(1)

    replica.stop(60)
    wait_until(lambda: stage.redis.keys("*.wake.*"), "the replica to hear of it")
    stage.release()

    assert held.result()["worker"] == "w0"
    assert replica.wait(30)
    assert replica.status == (State.STOPPED, None)
    stage.start()
    assert later.result()["worker"] == "w1"


def test_a_stopping_replica_is_killed_at_its_deadline(stage):
    replica = stage.start()
    held = stage.hold()

    replica.stop(0.1)

    assert replica.wait(30)
    stage.release()
    stage.start()
    assert held.result()["worker"] == "w1"


def test_a_full_queue_refuses_and_a_deadline_takes_a_request_out_of_it(stage):
    with pytest.raises(TimedOut, match=r"did not answer within 0\.05 s"):
        stage.predict(0, timeout=0.05)
    waiting = [stage.ask(n) for n in range(8)]
    stage.wait_for_queue(8)

    with pytest.raises(Overloaded, match="requests waiting"):
        stage.predict("one too many")

    stage.start()
    assert [request.result()["echo"] for request in waiting] == list(range(8))

    def counted():
        return stats.read(stage.redis, [stage.model.id])[stage.model.id]

    wait_until(lambda: counted().requests == sum(counted().buckets) == 10, "the counts to be sent")
    assert counted().outcomes == {"ok": 8, "overloaded": 1, "timed_out": 1}
    assert counted().by_worker["w0"] == {"ok": 8}


def test_a_request_that_could_not_be_answered_in_time_is_refused_early(stage, real_store):
    stage.predictor = Predictor(real_store, stage.redis)  # with room in its queue
    stage.start()
    stage.predict("slow")
    stage.hold()
    waiting = [stage.ask(n) for n in range(8)]
    stage.wait_for_queue(8)

    with pytest.raises(Overloaded, match="has 8 requests waiting"):
        stage.predict("nine seconds away", timeout=8.9)

    stage.release()
    assert [request.result()["echo"] for request in waiting] == list(range(8))


def test_a_request_is_told_when_redis_stays_away(stage, tmp_path, monkeypatch):
    monkeypatch.setattr("callboard.predictions.calls._REDIS_PATIENCE_SECONDS", 0)
    stage.predictor = Predictor(stage.store, connect_redis(f"redis+socket://{tmp_path}/none"))

    with pytest.raises(Unavailable, match="Redis can't be reached"):
        stage.predict(0)


def test_a_waiting_request_is_refused_once_its_model_is_undeployed(stage):
    waiting = stage.ask("moved")
    stage.wait_for_queue(1)

    stage.store.models.update_one({"name": "m"}, {"$set": {"replicas": [], "state": "UNDEPLOYED"}})
    with pytest.raises(NotServing, match="its state is UNDEPLOYED"):
        waiting.result()
    stage.wait_for_queue(0)


def test_a_model_that_is_deleted_and_added_again_answers_at_once(stage):
    stage.start()
    stage.predict("remembers the route")
    stage.replicas[0].stop(0)

    stage.record()
    stage.start()

    assert stage.predict(0)["worker"] == "w1"


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("\nraise OSError('no weights')", (State.FAILED, "OSError: no weights (model.py, line 2)")),
        ("import os; os._exit(7)", (State.FAILED, "the replica's process exited with status 7")),
        (
            "class Model:\n predict = print\n def check_health(self): return False",
            (State.UNHEALTHY, "check_health returned False"),
        ),
    ],
)
def test_a_replica_that_cannot_serve_is_never_ready_and_says_why(stage, source, status):
    onnx_models.python(stage.folder, source)
    seen = []

    assert stage.start(on_change=seen.append).wait(30)

    assert seen == [status]


def test_a_replica_whose_health_check_fails_later_ends_with_the_models_error(stage):
    replica = stage.start()

    (stage.folder / "sick").touch()

    assert replica.wait(30)
    assert replica.status.state is State.UNHEALTHY
    assert "out of GPU memory" in replica.status.error


def test_a_replica_that_hangs_past_its_requests_deadline_is_killed(stage):
    replica = stage.start(hung_after=0)

    stage.ask("hold", timeout=0.5)

    assert replica.wait(30)
    assert replica.status.state is State.OVERRAN


def test_unknown_keys_in_an_order_its_spec_and_a_launch_are_ignored(stage, monkeypatch):
    later = {"added_later": {"a": 1}}
    monkeypatch.setattr(process, "to_document", lambda launch: to_document(launch) | later)
    cache = SimpleNamespace(unpacked=lambda file: nullcontext(stage.folder))
    replicas = Replicas("w", Supplies(cache, None, Gpus()), beat_now=lambda: None, send_log=print)
    replicas.broker_url = stage.broker_url
    file = {"id": "f", "sha256": "0" * 64, "size": 1}
    order = {"id": "r", "model": stage.model.id, "name": "m", "version": 1, "load_seconds": 60}

    replicas.obey([order | later | {"file": file | later, "spec": SPEC | later}])

    try:
        assert stage.predict("hello")["echo"] == "hello"
    finally:
        replicas.kill(30)
