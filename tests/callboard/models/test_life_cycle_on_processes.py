"""`MODEL_LIFE_CYCLES=200` makes the first test a long one.

Heartbeats are an hour apart here, so that only chords can carry a step to the workers.
"""

import os

import pytest

from callboard.client import Client
from tests.support.api import OPERATOR_TOKEN
from tests.support.deploying import BROKEN, ECHO, HANGING, add, replica_processes
from tests.support.fleet import Fleet
from tests.support.waiting import wait_until

LIFE_CYCLES = int(os.environ.get("MODEL_LIFE_CYCLES", "6"))


@pytest.fixture(scope="module")
def fleet(mongodb_server):
    with Fleet(mongodb_server, heartbeat_interval=3600) as fleet:
        fleet.start_workers("a", "b", slots=0)
        yield fleet


@pytest.mark.timeout(180 + 5 * LIFE_CYCLES)
def test_life_cycles_back_to_back_all_succeed_and_leave_nothing(fleet, tmp_path):
    models = fleet.client.models
    for cycle in range(LIFE_CYCLES):
        assert add(fleet.client, "cycle", f"{ECHO}# {cycle}", tmp_path) == 1
        models.deploy("cycle")
        if cycle % 2 == 0:  # the others are undeployed while they load
            assert models.wait("cycle", timeout=60)["ready"] == 2
            assert models.predict("cycle", {"echo": cycle})["output"]["echo"] == cycle
        undeployed = models.undeploy("cycle")
        assert undeployed["state"] == "UNDEPLOYED"
        assert undeployed["workers"] == {"a": "undeployed", "b": "undeployed"}
        models.delete("cycle")

    wait_until(lambda: not replica_processes(fleet), "every replica to end")
    caches = [fleet.worker_folder(worker) / "cache" for worker in "ab"]
    wait_until(lambda: not any(any(c.iterdir()) for c in caches), "the caches to be emptied")
    for collection in (fleet.store.models, fleet.store.files, fleet.store.file_chunks):
        assert collection.count_documents({}) == 0
    assert not [name for name in fleet.children if "Traceback" in fleet.log(name)]


def test_the_command_takes_a_model_through_its_life(fleet, tmp_path):
    (tmp_path / "model.py").write_text(ECHO)
    assert "Added echo version 1" in fleet.cli("model", "add", "echo", tmp_path).stdout
    deployed = fleet.cli("model", "deploy", "echo", "--worker", "b", "--wait")
    assert deployed.stdout == "echo version 1 is DEPLOYED.\n"
    answer = fleet.cli_json("model", "predict", "echo", '{"echo": "é"}')
    assert (answer["version"], answer["worker"], answer["output"]["echo"]) == (1, "b", "é")

    add(fleet.client, "echo", BROKEN, tmp_path)
    failed = fleet.cli("model", "deploy", "echo", "--wait", status=1).stderr.splitlines()[-1]
    assert "the weights are missing" in failed
    assert failed.endswith("; model 'echo' was rolled back to version 1")

    assert "DEPLOYED and in use" in fleet.cli("model", "delete", "echo", status=1).stderr
    fleet.cli("model", "delete", "echo", "--force")
    assert fleet.cli_json("model", "list") == []


def test_a_load_that_hangs_is_killed_and_fails_the_deploy(fleet, tmp_path):
    models = fleet.client.models
    add(fleet.client, "hangs", HANGING, tmp_path)

    models.deploy("hangs", timeout=1.5)

    wait_until(lambda: models.get("hangs")["state"] == "DEPLOY_FAILED", "the deploy to fail")
    wait_until(lambda: len(models.get("hangs")["failures"]) == 2, "a reason for each replica")
    assert all("time" in failure["reason"] for failure in models.get("hangs")["failures"])
    models.delete("hangs", force=True)
    wait_until(lambda: not replica_processes(fleet), "the hung replicas to be killed")


def test_steps_leave_web_no_connection_to_redis(fleet, tmp_path):
    add(fleet.client, "steps", ECHO, tmp_path)

    def connections_after(deploys):
        for _ in range(deploys):
            with Client(fleet.url, OPERATOR_TOKEN) as client:  # a new connection, as a command has
                client.models.deploy("steps")
                client.models.undeploy("steps")
        # Web's own, to both servers. Redis's list has those of replicas that come and go.
        return sum(len(process.net_connections("unix")) for process in fleet.processes("web"))

    before = connections_after(1)

    assert connections_after(10) - before < 5
    fleet.client.models.delete("steps")


def test_a_step_ends_in_finalize_whether_its_task_succeeds_or_fails(fleet, tmp_path):
    add(fleet.client, "chord", ECHO, tmp_path)
    link = fleet.worker_folder("a") / "agent.sock"
    fleet.kill("control")  # so that its queue keeps what is sent

    model_id = fleet.client.models.deploy("chord", workers=["a"])["id"]

    def calls():
        return sum(model_id.encode() in call for call in fleet.redis.lrange("finalize", 0, -1))

    wait_until(lambda: calls() == 1, "the chord's body")
    hidden = link.rename(link.with_suffix(".hidden"))
    fleet.client.models.scale("chord", 2)
    wait_until(lambda: calls() == 2, "the chord's errback")

    hidden.rename(link)
    fleet.revive("control")
    fleet.client.models.delete("chord", force=True)
