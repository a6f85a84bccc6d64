"""Variables, `configure` and `apply`, on a fake clock."""

import hashlib
import json

import pytest

from callboard.common import limits
from callboard.models.rollout import sweeps
from tests.support.deploying import zipped
from tests.support.model_stage import MODEL

SECRET = "open-sesame"


def add(stage, env, **options):
    headers = {"Callboard-Env": env if isinstance(env, str) else json.dumps(env)}
    return stage.operator.post(
        f"{MODEL}/versions", data=zipped(), query_string=options, headers=headers
    )


def apply(stage, deploy=None, **body):
    sha256 = hashlib.sha256(zipped()).hexdigest()
    return stage.do("apply", **{"sha256": sha256, "deploy": deploy, **body})


def test_a_value_goes_to_the_worker_that_starts_it_and_nowhere_else(stage):
    replies = [add(stage, {"KEY": SECRET}), stage.do("deploy", placement={"workers": ["a"]})]

    assert [order["env"] for order in stage.beat("a")["replicas"]] == [{"KEY": SECRET}]
    assert SECRET not in json.dumps([stage.beat("b"), stage.load("a")])
    assert stage.beat("a")["replicas"][0]["env"] == {"KEY": SECRET}  # it was lost, so starts again
    replies += [stage.do("configure", env={"KEY": SECRET + "2"}), add(stage, {})]
    paths = [MODEL, f"{MODEL}/history", "/api/v2/models", "/api/v2/audit", "/_plugins/_ml/models/m"]
    replies += map(stage.operator.get, paths)
    assert all(reply.status_code < 300 and SECRET not in reply.text for reply in replies)
    assert stage.show()["versions"][0]["spec"]["env"] == ["KEY"]


@pytest.mark.parametrize(
    "env",
    [
        f"KEY={SECRET}",
        [SECRET],
        {f"KEY={SECRET}": ""},
        {"KEY": [SECRET]},
        {"KEY": SECRET + "\0"},
        {"KEY": SECRET * 1000},
        {"LD_PRELOAD": SECRET},
    ],
)
def test_bad_variables_are_refused_without_being_repeated(stage, env):
    reply = add(stage, env)

    assert reply.status_code in (400, 413)
    assert SECRET not in reply.text
    assert stage.store.models.count_documents({}) == 0


def test_an_older_worker_is_sent_no_new_key_and_a_version_that_needs_one_waits(stage):
    stage.join("old", memory_bytes=limits.GIB)
    stage.add(memory_bytes=2**27)
    stage.do("deploy", placement={"workers": ["a", "old"]})
    assert stage.beat("a")["replicas"][0]["spec"]["memory_limit"] == 2**27
    assert "memory_limit" not in stage.load("old")["replicas"][0]["spec"]

    stage.do("configure", env={"KEY": SECRET})
    stage.settle()

    assert [order["version"] for order in stage.load("old")["replicas"]] == [1]
    assert "worker old lacks it" in stage.show()["reason"]


def test_an_add_says_which_options_differ(stage):
    add(stage, {"A": "1", "B": "1"}, threads=4, memory_bytes=2**28)

    changes = add(stage, {"A": "2", "C": "1"}, max_batch=32).json["changes"]

    assert [tuple(each[key] for key in ("option", "before", "after")) for each in changes] == [
        ("memory", "256 MiB", "not set"),
        ("threads", "4", "1"),
        ("env A", "set", "changed"),
        ("env B", "set", "not set"),
        ("env C", "not set", "set"),
    ]


def test_a_change_rolls_out_on_the_same_file_and_is_undone_by_a_rollback(stage):
    stage.deployed(placement={"replicas": 2})

    done = stage.do("configure", threads=4).json

    assert (done["version"], done["model"]["ready"]) == (2, 1)
    stage.settle()
    assert [order["spec"]["threads"] for order in stage.load("a")["replicas"]] == [4]
    assert stage.store.files.count_documents({}) == 1
    assert stage.do("configure", threads=4).json["changes"] == []
    assert stage.do("rollback").json["version"] == 1


def test_a_change_can_start_from_a_version_that_was_rolled_back(stage):
    stage.deployed()
    stage.add(threads=2)

    stage.do("configure", version=2, memory_bytes=2**28)

    spec = stage.show()["versions"][2]["spec"]
    assert (stage.show()["version"], spec["threads"], spec["memory_limit"]) == (3, 2, 2**28)


@pytest.mark.parametrize(
    ("body", "status"),
    [({}, 400), ({"pooling": "cls"}, 400), ({"unset_env": ["A"]}, 404), ({"threads": 0}, 400)],
)
def test_a_change_that_cannot_be_made_adds_nothing(stage, body, status):
    stage.add()

    assert stage.do("configure", **body).status_code == status
    assert len(stage.show()["versions"]) == 1


def test_a_shared_file_lasts_as_long_as_any_of_its_versions(stage):
    stage.add()
    stage.do("configure", threads=2)
    stage.do("configure", threads=3)

    for number in (1, 3):
        assert stage.operator.delete(f"{MODEL}/versions/{number}").status_code < 300
    sweeps.remove_orphan_files(stage.store, now=stage.clock.advance(7 * 86400))
    assert stage.store.files.count_documents({}) == 1

    stage.operator.delete(MODEL)
    assert stage.store.files.count_documents({}) == 0


def test_applying_does_only_what_differs(stage):
    two = {"placement": {"replicas": 2}}
    assert apply(stage, two).json["needs_upload"]
    assert stage.store.models.count_documents({}) == 0
    stage.add()

    for deploy, body, changes in [
        (two, {}, ["deploy version 1"]),
        (two, {"options": {"threads": 2}}, ["add version 2", "deploy version 2"]),
        ({"placement": {"autoscaling": {"max_replicas": 3}}}, {}, ["deploy version 1"]),
        (None, {}, ["undeploy"]),
    ]:
        before = stage.show()
        planned = apply(stage, deploy, **body, dry_run=True).json
        assert stage.show() == before
        assert apply(stage, deploy, **body).json == planned
        assert [" ".join(it.split(":")[0].split()[:3]) for it in planned["changes"]] == changes
        stage.settle()
        after = stage.show()
        assert apply(stage, deploy, **body).json["changes"] == []
        assert stage.show() == after


def test_applying_again_leaves_a_promoted_canary_and_a_rolled_back_version_alone(stage):
    stage.deployed()
    canary = {"deploy": {"canary": 10}, "options": {"threads": 2}}
    assert "as a canary of 10%" in apply(stage, **canary).json["changes"][1]
    stage.settle()
    assert apply(stage, **canary).json["changes"] == []
    stage.do("promote")
    stage.settle()
    assert apply(stage, **canary).json["changes"] == []

    broken = {"deploy": {}, "options": {"threads": 3}}
    apply(stage, **broken)
    for worker in "abab" * 2:
        if any(order["version"] == 3 for order in stage.beat(worker)["replicas"]):
            stage.load(worker, "failed", fault="version", reason="it broke")
    stage.settle()

    assert "its rollout failed" in apply(stage, **broken).json["error"]["message"]
    assert stage.show()["version"] == 2
