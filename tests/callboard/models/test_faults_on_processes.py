import os
import signal

import pytest

from callboard.client import DeployFailed
from tests.support.deploying import BROKEN, ECHO, GATED, add, replica_processes, under_load
from tests.support.waiting import wait_until


@pytest.fixture
def models(fleet):
    for worker in "ab":
        if worker not in fleet.workers or fleet.pid(worker) is None:
            fleet.start_worker(worker, slots=0)
    yield fleet.client.models
    fleet.client.models.delete("m", force=True)
    wait_until(lambda: not replica_processes(fleet), "every replica to end")


def serving(models):
    return [(r["version"], r["state"]) for r in models.get("m")["replicas"]]


def wait_for(models, state, ready):
    def has_come():
        model = models.get("m")
        return (model["state"], model["ready"]) == (state, ready) and model

    return wait_until(has_come, f"{state} with {ready} ready", timeout=60)


def test_ten_replicas_are_updated_rolled_back_and_healed_under_load(fleet, models, tmp_path):
    for source in (ECHO, ECHO, BROKEN):
        add(fleet.client, "m", source, tmp_path)
    models.deploy("m", version=1, replicas=10)
    models.wait("m")

    with under_load(fleet.client, "m") as load:
        models.deploy("m", version=2)
        models.wait("m")
        assert serving(models) == [(2, "READY")] * 10

        models.deploy("m", version=3)
        with pytest.raises(DeployFailed, match="the weights are missing"):
            models.wait("m")
        assert serving(models) == [(2, "READY")] * 10

        os.kill(models.predict("m", {})["output"]["pid"], signal.SIGKILL)
        wait_until(lambda: "signal 9" in str(models.get("m")["failures"]), "the crash to be seen")
        wait_for(models, "DEPLOYED", 10)

    assert load.errors == []
    assert load.fewest_ready == 8
    assert {answer["version"] for answer in load.answers} == {1, 2}


def test_requests_wait_out_the_update_of_a_single_replica(fleet, models, tmp_path):
    for _ in range(2):
        add(fleet.client, "m", ECHO, tmp_path)
    models.deploy("m", version=1, replicas=1)
    models.wait("m")

    with under_load(fleet.client, "m") as load:
        models.deploy("m")
        models.wait("m")
        wait_until(lambda: load.answers and load.answers[-1]["version"] == 2, "the new version")

    assert load.errors == []


def test_a_deploy_whose_worker_is_killed_ends_by_itself_and_heals(fleet, models, tmp_path):
    add(fleet.client, "m", ECHO, tmp_path)
    fleet.pause("b")
    chosen = models.deploy("m", workers=["a", "b"])["replicas"]
    assert [replica["worker"] for replica in chosen] == ["a", "b"]

    fleet.kill("b")

    assert "worker b is not alive" in wait_for(models, "PARTIALLY_DEPLOYED", 1)["reason"]
    fleet.start_worker("b", slots=0)
    fleet.client.workers.resume("b")  # dying in a load has earned it a cooldown
    wait_for(models, "DEPLOYED", 2)


def test_a_deploy_outlives_redis_and_control_and_its_replicas_outlive_web(fleet, models, tmp_path):
    gate = tmp_path / "gate"
    add(fleet.client, "m", GATED.format(gate=str(gate)), tmp_path)
    models.deploy("m")
    wait_until(lambda: len(replica_processes(fleet)) == 2, "both loads to begin")
    processes = set(replica_processes(fleet))

    fleet.kill("control")
    fleet.restart("redis")
    gate.touch()
    models.wait("m", timeout=60)
    fleet.restart("web", "control")

    assert models.predict("m", "still here")["output"] == "still here"
    assert set(replica_processes(fleet)) == processes
