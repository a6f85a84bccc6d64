"""What `deploy/` sets up, on real processes."""

import io
import json
import random
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
import redis
import websocket
import yaml
from celery import Celery
from kombu.exceptions import OperationalError
from pymongo import MongoClient
from pymongo.errors import OperationFailure

from callboard.client import Client, Unavailable
from callboard.client.transport import connections
from callboard.common import limits
from callboard.processes.supervisor import python_module
from callboard.settings import broker
from tasks.app import connect_redis, make_app
from tests.support import deploying, onnx_models
from tests.support.hardened import DEPLOY, Hardened
from tests.support.waiting import wait_until
from workers.serving.launch import State
from workers.serving.process import ReplicaProcess

pytestmark = pytest.mark.slow

ECHO = {"student_pipeline": [{"image": "host", "entrypoint": ["echo", "hello"]}]}
HANGS_IN_A_CHECK = """
import time

class Model:
    is_checked = False

    def predict(self, payload):
        return payload

    def check_health(self):
        time.sleep(3600 if self.is_checked else 0)
        self.is_checked = True
"""


@pytest.fixture(scope="module")
def fleet():
    with (
        tempfile.TemporaryDirectory(prefix="callboard-") as folder,
        Hardened(Path(folder)) as fleet,
    ):
        try:
            fleet.start()
            fleet.client.courses.create("cs1")
            yield fleet
        finally:
            print(fleet.logs())


def commands_run(fleet):
    with closing(fleet.redis("admin")) as admin:
        return {name.removeprefix("cmdstat_") for name in admin.info("commandstats")}


def submit_by_celery(fleet, assignment):
    """With Celery's defaults, as a course's own client has them."""
    url = broker.verified(fleet.redis_url("submitter"), fleet.ca_file)
    with Celery(broker=url, backend=url, set_as_current=False) as app:
        arguments = {"course": "cs1", "assignment": assignment, "students_env": [{}]}
        arguments["token"] = fleet.secrets["CALLBOARD_TOKEN"]
        sent = app.send_task("callboard.submit_run", kwargs=arguments, queue="submit")
        return sent.get(timeout=60)["run_id"]


def test_a_run_a_deploy_and_a_prediction_pass_with_no_denial(fleet, tmp_path):
    client, admin = fleet.client, fleet.redis("admin")
    admin.acl_log_reset()

    def consumers():
        waiting = [each for each in admin.client_list() if each["cmd"] == "brpop"]
        return [each for each in waiting if each["user"] == "worker"]

    # A heartbeat would get the work done too, so be sure that the Celery path is there to do it.
    wait_until(lambda: len(consumers()) == 2, "both consumers, as the workers' user", 90)
    client.assignments.put("cs1", "echo", ECHO)
    run_id = submit_by_celery(fleet, "echo")
    assert client.runs.wait(run_id, timeout=60)["state"] == "complete"
    (job,) = client.jobs.list(run_id)
    assert client.jobs.log(job["id"])["stdout"] == "hello\n"

    deploying.add(client, "echo", deploying.ECHO, tmp_path)
    client.models.deploy("echo")
    assert client.models.wait("echo", timeout=90)["state"] == "DEPLOYED"
    for version in (None, 1):
        assert client.models.predict("echo", {"echo": 7}, version=version)["output"]["echo"] == 7
    wait_until(lambda: admin.exists("_kombu.binding.finalize"), "the queue of chords' bodies")
    wait_until(lambda: "zrange" in commands_run(fleet) or admin.acl_log(), "the chord to end")
    client.models.undeploy("echo")
    wait_until(lambda: "hget" in commands_run(fleet) or admin.acl_log(), "the replica to end")

    assert [(e["username"], e["reason"], e["object"]) for e in admin.acl_log(100)] == []
    assert "Traceback" not in fleet.logs()


def test_a_request_that_runs_in_slices_is_answered(fleet, tmp_path):
    models = fleet.client.models
    models.add("sliced", onnx_models.embedding(tmp_path))
    models.deploy("sliced")
    models.wait("sliced", timeout=90)

    assert len(models.predict("sliced", ["today is sunny " * 100] * 5)["output"]) == 5
    models.delete("sliced", force=True)


def test_a_hung_health_check_is_told_from_a_slow_request(fleet, tmp_path):
    replica = ReplicaProcess.start(
        replica_id="r",
        model_id="m",
        version=1,
        worker="w",
        spec={"runtime": "python", "root": "", "max_batch": 1, "threads": 1},
        folder=onnx_models.python(tmp_path, HANGS_IN_A_CHECK),
        broker_url=broker.verified(fleet.redis_url("worker"), fleet.ca_file),
        hung_after=5,
    )

    assert replica.wait(90)
    assert replica.status.state is State.UNHEALTHY


REFUSED = {
    "worker": [
        "BRPOP submit 1",  # its messages hold tokens
        "LRANGE submit 0 -1",
        "BRPOP control 1",
        "LPUSH control x",
        "LPUSH submit x",
        "LPUSH worker.other x",
        "LPUSH grade.pool x",
        "SET celery-task-meta-1 x",
        "RPUSH predict.m.any x",
        "BLMPOP 1 1 answers.web LEFT",
        "DEL predict.m.counts",
        "PUBLISH callboard.jobs x",
        "KEYS *",
    ],
    "submitter": [
        "BRPOP submit 1",
        "LRANGE submit 0 -1",
        "DEL submit",
        "LPUSH control x",
        "LPUSH finalize x",
        "BRPOP grade.pool 1",
        "BLMPOP 1 1 predict.m.any LEFT",
        "RPUSH answers.web x",
        "SET celery-task-meta-1 x",
        "PSUBSCRIBE celery-task-meta-*",
        "SCAN 0",
    ],
    "control": ["FLUSHALL", "CONFIG GET dir", "ACL LIST", "KEYS *"],
}


@pytest.mark.parametrize("user", REFUSED)
def test_a_redis_user_is_refused_what_its_role_does_not_need(fleet, user):
    with closing(fleet.redis(user)) as connection:
        for command in REFUSED[user]:
            with pytest.raises(redis.exceptions.NoPermissionError):
                connection.execute_command(*command.split())


def test_the_servers_refuse_a_caller_with_no_password(fleet):
    url = broker.verified(f"rediss://{fleet.redis_url('worker').partition('@')[2]}", fleet.ca_file)
    with pytest.raises(redis.AuthenticationError):
        connect_redis(url, timeout=30).ping()
    with MongoClient(fleet.mongodb_url()) as mongodb, pytest.raises(OperationFailure, match="auth"):
        mongodb.callboard.jobs.find_one()


def test_a_wrong_mongodb_password_stops_a_role_with_one_line(fleet):
    env = fleet.env | {"CALLBOARD_MONGODB_URL": fleet.mongodb_url("callboard:mistyped@")}
    command = python_module("callboard", "control")
    done = subprocess.run(command, env=env, cwd=fleet.folder, capture_output=True, text=True)
    assert done.returncode == 1
    assert "Authentication failed" in done.stderr
    assert "Traceback" not in done.stderr
    assert "mistyped" not in done.stderr


@pytest.mark.parametrize("fault", ["unknown authority", "another host's certificate"])
def test_every_redis_client_checks_the_certificate(fleet, fault):
    url = broker.verified(fleet.redis_url("control"))
    if fault != "unknown authority":
        url = broker.verified(fleet.redis_url("control", "localhost"), fleet.ca_file)
    with make_app(url, fail_fast=True) as app:
        for call in (
            connect_redis(url).ping,
            app.backend.client.ping,
            lambda: app.connection().ensure_connection(max_retries=0),
        ):
            with pytest.raises((redis.ConnectionError, OperationalError), match="verify failed"):
                call()


def test_a_client_checks_the_apis_certificate(fleet):
    with (
        Client(fleet.url, "unsent", retries=0) as client,
        pytest.raises(Unavailable, match="certificate verify failed"),
    ):
        list(client.courses.list())


def test_the_proxy_carries_a_stream_and_a_websocket(fleet):
    fleet.client.assignments.put("cs1", "docker", {"student_pipeline": [{"image": "alpine"}]})
    (job,) = fleet.client.jobs.list(fleet.client.runs.submit("cs1", "docker", [{}])["id"])
    operator = {"Authorization": f"Bearer {fleet.secrets['CALLBOARD_TOKEN']}"}
    stream = connections(fleet.ca_file).request(
        "GET",
        f"{fleet.url}/api/v2/jobs/{job['id']}/log/stream",
        headers=operator,
        preload_content=False,
        timeout=60,
    )
    grader = websocket.create_connection(
        f"{fleet.url.replace('https', 'wss')}/api/v1/worker_ws/grader",
        header={"Authorization": f"Bearer {fleet.secrets['CALLBOARD_CLUSTER_TOKEN']}"},
        sslopt={"ca_certs": fleet.ca_file},
        timeout=60,
    )
    with closing(stream), closing(grader):
        grader.send(json.dumps({"type": "register", "args": {"hostname": "rack"}}))
        assert json.loads(grader.recv())["success"]
        assert json.loads(grader.recv())["grading_job_id"] == job["id"]
        # The job has not ended, so a proxy that buffered would still be holding this.
        assert any(b"event: attempt" in chunk for chunk in stream.read_chunked())


def test_the_proxy_carries_a_large_upload(fleet):
    content = random.Random(0).randbytes(20 * limits.MIB)
    assert fleet.client.submissions.upload("cs1", io.BytesIO(content))["size"] == len(content)


@pytest.mark.parametrize("probe", ["livenessProbe", "readinessProbe"])
def test_a_workers_probe_passes_only_in_a_running_workers_folder(fleet, probe, tmp_path):
    stateful_set, *_ = yaml.safe_load_all((DEPLOY / "kubernetes/workers.yaml").read_text())
    (container,) = stateful_set["spec"]["template"]["spec"]["containers"]

    def passes_in(folder):
        command = container[probe]["exec"]["command"]
        return subprocess.run(command, cwd=folder, capture_output=True).returncode == 0

    wait_until(lambda: passes_in(fleet.folder / "callboard/workers" / fleet.worker), "the probe")
    assert not passes_in(tmp_path)
