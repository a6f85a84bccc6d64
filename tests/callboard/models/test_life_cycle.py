"""The routes and rules on a fake clock. The tests play the workers' part in heartbeats."""

from datetime import timedelta

import pytest

from callboard.common import limits
from callboard.common.errors import Conflict, Invalid
from callboard.common.messages import ModelStep
from callboard.models import catalog
from callboard.models.desired_state import Placement
from callboard.models.registry import versions
from callboard.models.rollout import deploys, finalize, sweeps
from tests.support.api import client_with
from tests.support.deploying import zipped
from tests.support.health import BROKE, work
from tests.support.model_stage import MODEL


def test_versions_count_up_and_a_refused_one_leaves_nothing(stage, operator, store):
    assert "zip" in operator.post(f"{MODEL}/versions", data=b"junk").json["error"]["message"]
    assert "SHA-256" in stage.add(sha256="0" * 64).json["error"]["message"]
    assert (operator.get(MODEL).status_code, store.files.count_documents({})) == (404, 0)

    assert [stage.add().json["version"] for _ in range(2)] == [1, 2]
    assert (stage.show()["state"], stage.show()["version"]) == ("REGISTERED", 2)


def test_a_deploy_is_stored_before_its_reply_and_sends_one_step(stage, dispatcher):
    stage.add()

    reply = stage.do("deploy").json

    assert reply["state"] == stage.show()["state"] == "DEPLOYING"
    assert dispatcher.sent == [ModelStep(reply["id"], ("a", "b"))]


def test_a_heartbeat_carries_the_order_that_a_lost_chord_did_not(stage):
    stage.add()
    stage.do("deploy", timeout=60)

    (order,) = stage.beat("a")["replicas"]

    assert (order["name"], order["version"], order["load_seconds"]) == ("m", 1, 60)


def test_finalize_again_changes_nothing(stage, store, clock):
    stage.deployed()
    before = store.models.find_one()

    assert finalize.finalize(store, before["_id"], now=clock()) == []
    assert store.models.find_one() == before


def test_a_dead_worker_ends_the_wait_at_its_expiry(stage):
    stage.add()
    stage.do("deploy", placement={"workers": ["a", "b"]}, timeout=3600)

    for _ in range(5):
        stage.load("a")
        stage.wait(5)

    model = stage.show()
    assert model["state"] == "PARTIALLY_DEPLOYED"
    assert [(r["worker"], r["state"], r["reason"]) for r in model["replicas"]] == [
        ("a", "READY", None),
        ("b", "FAILED", "the worker died or left"),
    ]


def test_a_deploy_that_no_worker_reports_on_fails_at_its_deadline(stage):
    stage.add()
    stage.do("deploy", timeout=30)

    stage.wait(30, beating="ab")
    assert stage.show()["state"] == "DEPLOYING"
    stage.wait(2, beating="ab")

    assert stage.show()["state"] == "DEPLOY_FAILED"
    assert [failure["fault"] for failure in stage.show()["failures"]] == ["host", "host"]


def test_a_model_that_lost_every_worker_comes_back_with_one(stage):
    stage.deployed()
    stage.wait(30)
    assert stage.show()["state"] == "DEPLOY_FAILED"

    stage.join("a", memory_bytes=limits.GIB)
    assert stage.show()["state"] == "DEPLOYING"
    stage.load("a")

    assert (stage.show()["state"], stage.show()["ready"]) == ("DEPLOYED", 1)


def test_a_replica_that_a_heartbeat_omits_is_ordered_again_without_blame(stage):
    stage.deployed()

    (order,) = stage.beat("a")["replicas"]
    stage.load("a")

    assert order["id"] in [replica["id"] for replica in stage.show()["replicas"]]
    assert (stage.show()["state"], stage.show()["failures"]) == ("DEPLOYED", [])


def test_memory_is_shared_between_models_and_given_to_one_that_waits(stage, operator):
    stage.add("big", memory_bytes=limits.GIB)
    operator.post("/api/v2/models/big/deploy")
    stage.add()
    assert "memory" in stage.do("deploy").json["reason"]

    operator.post("/api/v2/models/big/undeploy")
    stage.settle()
    stage.wait(2)
    stage.settle()

    assert stage.show()["state"] == "DEPLOYED"


@pytest.mark.parametrize(("places", "spread"), [("a", []), ("ab", ["b"])])
def test_a_worker_is_ordered_only_one_of_two_models_that_counted_the_same_memory(
    stage, operator, store, clock, monkeypatch, places, spread
):
    for name in ("rival", "m"):
        stage.add(name, memory_bytes=limits.GIB)
    save = finalize._save

    def save_after_the_rival(*arguments):
        monkeypatch.setattr(finalize, "_save", save)
        rival = catalog.named(store, "rival").id
        deploys.deploy(store, rival, placement=Placement(1), now=clock() - timedelta(seconds=1))
        return save(*arguments)

    monkeypatch.setattr(finalize, "_save", save_after_the_rival)
    stage.do("deploy", placement={"replicas": 1, "workers": [*places]})
    assert store.models.count_documents({"replicas.worker": "a"}) == 2

    assert [order["name"] for order in stage.beat("a")["replicas"]] == ["rival"]

    stage.settle()
    model = stage.show()
    assert ([replica["worker"] for replica in model["replicas"]], model["failures"]) == (spread, [])
    assert model["state"] == "DEPLOYED" if spread else "needs 1 GiB" in model["reason"]


def cool(stage, workers):
    """By one assignment, which is in doubt if it fails on both."""
    stage.submit(9)
    for worker in workers:
        work(stage, worker, BROKE)


def statuses(stage):
    return [stage.worker(worker)["status"] for worker in "ab"]


def test_a_deploy_recalls_only_the_workers_that_it_needs_and_never_fails(stage, operator):
    cool(stage, "ab")

    stage.deployed(placement={"replicas": 1})

    assert statuses(stage) == ["active", "cooling"]
    assert "DEPLOY_FAILED" not in operator.get(f"{MODEL}/history").text


def test_an_update_recalls_the_workers_that_hold_its_old_replicas(stage):
    stage.deployed()
    cool(stage, "ab")

    stage.deployed()

    assert [replica["version"] for replica in stage.show()["replicas"]] == [2, 2]


def test_a_deploy_recalls_no_worker_whose_failure_is_in_no_doubt(stage):
    cool(stage, "a")
    stage.add()

    reason = stage.do("deploy", placement={"workers": ["a"]}).json["reason"]

    assert reason == "0 of 1 replicas are ready: worker a is cooling"


def test_a_deploy_recalls_no_worker_that_has_no_room_for_it(stage):
    cool(stage, "ab")
    stage.add(memory_bytes=2 * limits.GIB)

    stage.do("deploy")

    assert statuses(stage) == ["cooling", "cooling"]


def test_a_recalled_worker_that_fails_the_replica_too_rests_in_full(stage):
    cool(stage, "ab")
    stage.add()
    stage.do("deploy", placement={"workers": ["a"]})

    assert work(stage, "a", BROKE)
    stage.load("a", "failed", fault="host")
    stage.wait(4)

    assert statuses(stage) == ["cooling", "cooling"]


def test_an_update_keeps_the_placement_and_a_rollback_returns(stage):
    stage.deployed(placement={"replicas": 3})
    assert stage.do("rollback").status_code == 409
    stage.deployed()
    assert [replica["version"] for replica in stage.show()["replicas"]] == [2, 2, 2]

    stage.do("rollback")
    stage.do("scale", replicas=4)
    stage.settle()

    assert [replica["version"] for replica in stage.show()["replicas"]] == [1, 1, 1, 1]


def test_the_history_has_every_change_with_its_cause(stage, operator):
    stage.deployed(placement={"workers": ["a"]})
    stage.add()
    stage.do("deploy")
    stage.load("a")
    stage.load("a", "failed", fault="version", reason="no weights")
    stage.settle()

    events = operator.get(f"{MODEL}/history").json["items"]

    assert " ".join(event["event"] for event in events) == (
        "add REGISTERED deploy DEPLOYING DEPLOYED "
        "add deploy DEPLOYING replica_failed rolled_back DEPLOYED"
    )
    first = stage.show()["versions"][0]
    stored = f"stored {first['size']} bytes, whose SHA-256 begins {first['sha256'][:12]}"
    assert events[0]["cause"] == stored
    assert events[-2]["cause"] == stage.show()["error"] == "version 2 failed: worker a: no weights"


def test_undeploying_what_no_worker_holds_still_undeploys(stage):
    stage.add()

    assert stage.do("undeploy").json == {
        "name": "m",
        "state": "UNDEPLOYED",
        "workers": {"a": "not_found", "b": "not_found"},
    }


def test_a_load_that_finishes_after_an_undeploy_is_unloaded_and_changes_nothing(stage):
    stage.add()
    stage.do("deploy")
    (order,) = stage.beat("a")["replicas"]
    assert stage.do("undeploy").json["workers"] == {"a": "unreachable", "b": "unreachable"}

    reply = stage.beat("a", [{"id": order["id"], "state": "ready"}])

    assert reply["replicas"] == []
    assert (stage.show()["state"], stage.show()["ready"]) == ("UNDEPLOYED", 0)


@pytest.mark.parametrize("placement", [{}, {"replicas": 2}, {"workers": ["a", "b"]}])
def test_undeploying_from_some_workers_shrinks_the_placement(stage, placement):
    stage.deployed(placement=placement)

    assert stage.do("undeploy", workers=["a"]).json["state"] == "DEPLOYED"
    stage.settle()
    assert [replica["worker"] for replica in stage.show()["replicas"]] == ["b"]

    assert stage.do("undeploy", workers=["b"]).json["state"] == "UNDEPLOYED"


def test_undeploying_from_a_mistyped_worker_is_refused_and_changes_nothing(stage):
    stage.deployed()
    before = stage.show()

    refused = stage.do("undeploy", workers=["a", "typo"])

    assert (refused.status_code, "no worker 'typo'" in refused.text) == (404, True)
    assert stage.show() == before


def test_a_model_in_use_is_deleted_only_by_force(stage, operator, store):
    stage.deployed()
    file_id = store.files.find_one()["_id"]
    assert stage.beat("a", model_files=[file_id])["deleted_files"] == []
    stage.settle()
    assert "is DEPLOYED" in operator.delete(MODEL).json["error"]["message"]

    assert operator.delete(f"{MODEL}?force=true").status_code == 204

    assert (store.models.count_documents({}), store.files.count_documents({})) == (0, 0)
    assert stage.beat("a", model_files=[file_id])["deleted_files"] == [file_id]


def test_a_version_is_deleted_only_when_unused_and_its_number_is_not_reused(stage, operator, store):
    stage.deployed()
    stage.add()

    assert operator.delete(f"{MODEL}/versions/1").status_code == 409
    assert operator.delete(f"{MODEL}/versions/2").status_code == 204

    assert store.files.count_documents({}) == 1
    assert stage.add().json["version"] == 3


def test_the_sweep_removes_only_files_that_no_version_has(stage, store, clock):
    stage.add()
    stage.add("gone")
    store.models.delete_one({"name": "gone"})

    sweeps.remove_orphan_files(store, now=clock.advance(25 * 3600))

    assert store.files.distinct("_id") == [catalog.named(store, "m").version(1).file["id"]]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"version": 9}, 404, "no version 9"),
        ({"placement": {"workers": ["typo"]}}, 404, "no worker 'typo'"),
        ({"placement": {"replicas": 0}}, 400, "placement.replicas"),
        ({"max_surge": "lots"}, 400, "max_surge"),
        ({"max_surge": 0, "max_unavailable": 0}, 400, "both be 0"),
        ({"timeout": -1}, 400, "timeout"),
    ],
)
def test_a_bad_deploy_names_its_cause_and_changes_nothing(stage, body, status, cause):
    stage.add()

    reply = stage.do("deploy", **body)

    assert (reply.status_code, cause in reply.json["error"]["message"]) == (status, True)
    assert stage.show()["generation"] == 0


def test_only_the_operator_adds_or_deploys(stage, app, operator, cluster):
    staff = client_with(app, operator.post("/api/v2/courses", json={"name": "c"}).json["token"])

    for client in (staff, cluster):
        for action in ("versions", "deploy", "scale", "rollback", "undeploy"):
            assert client.post(f"{MODEL}/{action}").status_code == 403


@pytest.fixture
def awaited(stage, store, clock):
    """The id of a model that was deployed while its files were still to come."""
    model = versions.announce(store, "m", now=clock()).value
    assert model.state == "REGISTERING"
    assert deploys.deploy(store, model.id, now=clock()).value.replicas == []
    return model.id


def test_a_deploy_waits_for_the_files_of_a_version_that_is_registering(stage, awaited, clock):
    stage.wait(600, beating="ab")
    assert stage.show()["state"] == "DEPLOYING"
    with pytest.raises(Invalid):
        versions.complete(stage.store, awaited, 1, [b"junk"], {}, now=clock())

    for _ in range(2):
        versions.complete(stage.store, awaited, 1, [zipped()], {}, now=clock())
    stage.settle()

    assert (stage.show()["state"], stage.store.files.count_documents({})) == ("DEPLOYED", 1)


def test_an_undeploy_cancels_the_wait_for_files(stage, awaited, clock):
    stage.do("undeploy")

    model = versions.complete(stage.store, awaited, 1, [zipped()], {}, now=clock()).value

    assert (model.state, model.replicas) == ("UNDEPLOYED", [])


def test_an_upload_that_is_given_up_fails_its_deploy(stage, awaited, clock):
    versions.abandon(stage.store, awaited, 1, "the hash is wrong", now=clock())

    assert stage.show()["reason"] == "version 1 failed: the hash is wrong"
    with pytest.raises(Conflict, match="the hash is wrong"):
        versions.complete(stage.store, awaited, 1, [zipped()], {}, now=clock())
    assert stage.store.files.count_documents({}) == 0


def test_an_upload_that_nobody_finishes_expires(stage, awaited, clock):
    clock.advance(versions.UPLOAD_TIME.total_seconds())

    stage.sweep()

    assert stage.show()["state"] == "DEPLOY_FAILED"
    assert "abandoned" in stage.show()["reason"]
