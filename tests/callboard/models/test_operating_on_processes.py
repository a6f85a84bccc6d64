"""Logs, variables, memory limits, `apply` and limited tokens, on one real fleet."""

import json
import os

import pytest

from callboard.client import CallboardError, Client, DeployFailed
from callboard.common import limits
from callboard.common.errors import Overloaded, PredictionFailed
from tests.support.deploying import ECHO, add, under_load
from tests.support.programs import cannot_run
from tests.support.waiting import wait_until
from workers.sandbox import cgroups

SECRET = "sésame-ouvre-toi"
TALKATIVE = """
import ctypes, os, time

class Model:
    def __init__(self):
        print("loading with", os.environ.get("KEY"))

    def predict(self, payload):
        if payload.get("raise"):
            raise ValueError("refused " + os.environ.get("KEY", ""))
        if payload.get("crash"):
            ctypes.string_at(0)
        time.sleep(payload.get("seconds", 0))
        settings = [os.environ.get(name) for name in ("KEY", "OMP_NUM_THREADS")]
        return {"echo": payload.get("echo"), "settings": settings}
"""


@pytest.fixture
def models(fleet):
    if not fleet.workers:
        fleet.start_worker("a", slots=0)
    yield fleet.client.models
    fleet.client.models.delete("m", force=True)


def log_of(models, **selection):
    return "".join(piece["text"] for piece in models.logs("m", **selection))


def test_a_traceback_is_in_the_log_which_outlives_a_crash_and_hides_secrets(
    fleet, models, tmp_path
):
    (source := tmp_path / "model.py").write_text(TALKATIVE)
    fleet.cli("model", "add", "m", source, "--env", "KEY", env={"KEY": SECRET})
    models.deploy("m")
    first = models.wait("m")["replicas"][0]["id"]
    following = models.logs("m", follow=True)
    assert next(following)["text"] == "loading with ***\n"

    with pytest.raises(PredictionFailed, match=r"ValueError: refused \*\*\* \(model.py"):
        models.predict("m", {"raise": True})
    assert next(following)["text"].splitlines()[1].endswith('model.py", line 10, in predict')
    with pytest.raises(CallboardError):
        models.predict("m", {"crash": True})
    models.undeploy("m")

    wait_until(lambda: "the replica failed" in log_of(models, replica=first), "the crash's log")
    printed = fleet.cli("model", "logs", "m", "--replica", first[:8]).stdout
    assert f"v1 a {first[:8]} | Fatal Python error: Segmentation fault" in printed
    everywhere = printed + fleet.cli("model", "show", "m").stdout
    assert SECRET not in everywhere + "".join(map(fleet.log, ["a", "web", "control"]))


@pytest.mark.slow
def test_options_change_under_load_with_no_failed_request(fleet, models, tmp_path):
    add(fleet.client, "m", TALKATIVE, tmp_path)
    models.deploy("m", replicas=2)
    models.wait("m")
    add(fleet.client, "m", ECHO, tmp_path)

    with under_load(fleet.client, "m") as load:
        done = fleet.cli("model", "configure", "m", "--threads", 2, "--env", "KEY=a=b", "--wait")

    assert (load.errors, load.fewest_ready) == ([], 1)
    assert "threads: 1 -> 2" in done.stdout
    assert "Version 2 has newer files" in done.stderr
    assert models.predict("m", {})["output"]["settings"] == ["a=b", "2"]


def test_variables_as_large_as_their_limit_fit_in_an_upload(models, tmp_path):
    (source := tmp_path / "model.py").write_text(ECHO)
    env = {"KEY": "é" * ((limits.MODEL_ENV_BYTES - len(json.dumps({"KEY": ""}))) // 6)}

    assert models.add("m", source, env=env)["spec"]["env"] == ["KEY"]


def test_a_replica_that_passes_its_memory_is_killed_and_says_so(models, tmp_path):
    (source := tmp_path / "model.py").write_text(f"weights = b'x' * {200 * limits.MIB}\n{ECHO}")
    models.add("m", source, memory_bytes=64 * limits.MIB)
    if "memory" not in cgroups.find().folders:
        cannot_run("this user can't make a memory cgroup")
    models.deploy("m")

    with pytest.raises(DeployFailed, match="killed for using more than its --memory of 64 MiB"):
        models.wait("m")

    models.configure("m", memory_bytes=512 * limits.MIB)
    assert models.wait("m")["version"] == 2


def test_a_file_is_applied_once_however_often_it_is_given(fleet, models, tmp_path):
    (source := tmp_path / "model.py").write_text(ECHO)
    (file := tmp_path / "models.toml").write_text("[models.m]\nsource = 'model.py'\nreplicas = 1\n")

    assert "m: would upload version 1" in fleet.cli("model", "apply", file, "--dry-run").stdout
    assert list(models.list()) == []
    fleet.cli("model", "apply", file, "--wait")
    before = models.get("m")
    os.utime(source, (1e9, 1e9))

    assert [each["changes"] for each in models.apply(file)] == [[]]
    assert (before["state"], models.get("m")["replicas"]) == ("DEPLOYED", before["replicas"])
    source.write_text(TALKATIVE)
    assert models.apply(file)[0]["changes"][0] == "upload version 2"
    assert models.wait("m")["version"] == 2


def test_a_tokens_rate_is_kept_in_the_real_redis_and_its_refusals_are_counted(
    fleet, models, tmp_path
):
    add(fleet.client, "m", ECHO, tmp_path)
    models.deploy("m")
    token = fleet.cli_json("token", "create", "predict", "--model", "m", "--rate", "1/h")["token"]

    with Client(fleet.url, token) as caller:
        caller.models.predict("m", {})
        with pytest.raises(Overloaded, match="limited to 1/h"):
            caller.models.predict("m", {})

    outcomes = {"ok": 1, "rate_limited": 1}
    wait_until(lambda: models.traffic("m")["outcomes"] == outcomes, "both to be counted")
