"""Booking GPUs, on a fake clock. Workers `a` and `b` have none."""

import pytest

from callboard.common import limits
from callboard.models.rollout import finalize, sweeps
from callboard.protocol.model_abilities import ONNX_ON_CUDA
from tests.support import onnx_models
from tests.support.api import OPERATOR_TOKEN
from tests.support.dashboard import Visitor
from tests.support.gpus import stand_ins
from tests.support.model_stage import ABILITIES, MODEL


def join(stage, worker, gpus, *more):
    stage.join(worker, memory_bytes=limits.GIB, gpus=stand_ins(gpus), abilities=[*ABILITIES, *more])
    sweeps.follow_fleet(stage.store, now=stage.clock())


def places(stage, name="m"):
    model = stage.operator.get(f"/api/v2/models/{name}").json
    return "".join(sorted(it["worker"] for it in model["replicas"] if it["state"] != "STOPPING"))


def test_by_default_every_worker_that_has_enough_gets_a_replica(stage):
    stage.add(gpus=2)
    assert "a replica needs 2 GPUs" in stage.do("deploy").json["reason"]

    for worker, gpus in {"x": 1, "y": 2, "z": 4}.items():
        join(stage, worker, gpus)
        stage.load(worker)

    assert (stage.show()["state"], places(stage)) == ("DEPLOYED", "yz")


def test_a_workers_devices_are_shown(stage, app):
    join(stage, "x", 2)
    (visitor := Visitor(app)).sign_in(OPERATOR_TOKEN)

    assert stage.operator.get("/api/v2/workers/x").json["gpus"] == ["Stand-in"] * 2
    assert "Stand-in" in visitor.text("/workers/x")


def test_a_model_that_is_given_a_gpu_serves_without_until_it_has_one(stage):
    stage.deployed()
    stage.do("configure", gpus=1)
    assert (places(stage), stage.show()["ready"]) == ("ab", 2)

    join(stage, "x", 1)
    assert stage.show()["ready"] >= 1
    stage.load("x")
    stage.settle()

    assert (stage.show()["state"], places(stage)) == ("DEPLOYED", "x")
    stage.do("configure", gpus=0)
    assert "gpus" not in stage.show()["versions"][2]["spec"]


def test_another_models_devices_are_taken_until_its_replicas_are_gone(stage):
    join(stage, "x", 3)
    stage.add("other", gpus=2)
    stage.operator.post("/api/v2/models/other/deploy", json={})
    stage.add(gpus=1)
    stage.do("deploy", placement={"replicas": 3})
    stage.load("x")
    assert places(stage) == "x"
    assert "a replica needs 1 GPU, and the most" in stage.show()["reason"]

    stage.operator.post("/api/v2/models/other/undeploy", json={})
    finalize.finalize(stage.store, stage.show()["id"], now=stage.clock())
    assert places(stage) == "x"

    stage.load("x")
    finalize.finalize(stage.store, stage.show()["id"], now=stage.clock())
    assert places(stage) == "xxx"


def test_of_two_models_that_booked_one_device_at_once_one_is_started(stage):
    join(stage, "x", 2)
    for name in ("other", "m"):
        stage.add(name, gpus=1)
        stage.operator.post(f"/api/v2/models/{name}/deploy", json={})
    stage.store.workers.update_one({"_id": "x"}, {"$set": {"gpus": stand_ins(1)}})

    assert len(stage.beat("x")["replicas"]) == 1
    assert places(stage) + places(stage, "other") == "x"


def test_a_named_worker_without_devices_is_the_reason(stage):
    join(stage, "x", 1)
    stage.add(gpus=1)

    stage.do("deploy", placement={"workers": ["a", "x"]})
    stage.load("x")

    assert places(stage) == "x"
    assert "a replica needs 1 GPU" in stage.show()["reason"]


@pytest.mark.parametrize("gpus", [1, 2])
def test_a_graph_takes_one_device_and_waits_for_onnxruntime_gpu(stage, tmp_path, gpus):
    package = onnx_models.zipped(onnx_models.lookup(tmp_path))
    reply = stage.operator.post(f"{MODEL}/versions?gpus={gpus}", data=package)
    if gpus == 2:
        assert "runs on one GPU" in reply.json["error"]["message"]
        return
    join(stage, "x", 1)

    assert "onnxruntime-gpu; worker x lacks it" in stage.do("deploy").json["reason"]
    join(stage, "y", 1, ONNX_ON_CUDA)
    assert places(stage) == "y"


def test_what_a_worker_can_do_for_models_is_no_part_of_its_pool(stage):
    assert stage.worker("a")["pool"] == "bubblewrap"
