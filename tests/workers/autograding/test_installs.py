"""What a worker's `requirements.txt` install can reach."""

import os

import pytest

from tests.support.classes import wheel, write_tree
from tests.support.source_server import source_server
from workers.autograding import pip_settings
from workers.sandbox import Sandbox

SCRIPT = """#!/usr/bin/env python3
import json, needed
json.dump({"score": needed.POINTS}, open("results/results.json", "w"))
"""
WHEEL = "needed-1-py3-none-any.whl"


@pytest.fixture(scope="module")
def index():
    with source_server() as server:
        server.pages[f"/{WHEEL}"] = wheel("needed")
        yield server


@pytest.fixture(scope="module")
def grade(fleet, index):
    pip = {name: "" for name in os.environ if name.upper().endswith("_PROXY") or "PIP_" in name}
    pip |= {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_RETRIES": "0"}
    fleet.start_worker("online", labels={"on": "online"}, env=pip, wait=False)
    fleet.start_worker("offline", "--offline-installs", labels={"on": "offline"}, env=pip)
    fleet.client.courses.create("cs1")

    def grade(folder, worker, files):
        manifest = {"run_autograder": SCRIPT, "callboard.toml": f'labels = {{ on = "{worker}" }}'}
        index.asked.clear()
        submissions = fleet.client.submissions
        submissions.put_autograder("cs1", "hw", write_tree(folder / "hw", manifest | files))
        job = submissions.submit("cs1", "hw", "ada", write_tree(folder / "ada", {"a": "1"}))
        fleet.client.runs.wait(job["run"], timeout=120)
        return fleet.client.jobs.get(job["id"])["result"]

    return grade


def test_by_default_an_install_has_the_network(grade, index, tmp_path):
    result = grade(tmp_path, "online", {"requirements.txt": f"{index.url}/{WHEEL}"})

    assert result["score"] == 3


def test_an_offline_install_reaches_nothing_and_counts_against_no_worker(
    grade, index, fleet, tmp_path
):
    result = grade(tmp_path, "offline", {"requirements.txt": f"{index.url}/{WHEEL}"})

    assert (result["status"], index.asked) == ("grader_error", [])
    assert "installs offline" in result["detail"]
    assert fleet.client.workers.get("offline")["failures"] == 0


def test_an_offline_install_takes_the_autograders_own_wheels(grade, tmp_path):
    files = {"requirements.txt": "--find-links wheels\nneeded", f"wheels/{WHEEL}": wheel("needed")}

    assert grade(tmp_path, "offline", files)["score"] == 3


def test_an_offline_install_is_given_the_machines_wheels_and_no_password(tmp_path, monkeypatch):
    write_tree(tmp_path, {"wheels/a": "", "key.pem": ""})
    private = "http://ada:hush@127.0.0.1:1/"
    for name in ("PIP_INDEX_URL", "PIP_PROXY", "https_proxy"):
        monkeypatch.setenv(name, private)
    monkeypatch.setenv("PIP_FIND_LINKS", f"{private} {tmp_path}/wheels")
    monkeypatch.setenv("PIP_CLIENT_CERT", f"{tmp_path}/key.pem")

    with Sandbox(tmp_path / "jobs", owner="w").workspace() as workspace:
        variables = pip_settings.offline(workspace)

    assert "hush" not in str(variables)
    assert variables["PIP_FIND_LINKS"] == f"{tmp_path}/wheels"
    assert [bind.source.name for bind in workspace.binds if not bind.writable] == ["wheels"]
