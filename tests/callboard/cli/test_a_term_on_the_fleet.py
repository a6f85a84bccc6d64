"""Schedules, downloads and deletions, with real processes."""

import io
from datetime import timedelta

import pytest

from callboard.client import Client
from callboard.common.clock import utcnow
from tests.support.api import OPERATOR_TOKEN
from tests.support.classes import SHELL_AUTOGRADER, unzipped, write_tree
from tests.support.processes import is_gone, named
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

STRICT = {
    "callboard.toml": SHELL_AUTOGRADER["callboard.toml"].replace(
        "answer.sh)", "answer.sh | cut -c1)"
    )
}


@pytest.fixture(scope="module")
def client(fleet):
    fleet.start_worker("w")
    with Client(fleet.env["CALLBOARD_URL"], OPERATOR_TOKEN) as client:
        yield client


def test_a_close_that_control_was_down_for_is_graded_once_and_downloaded(fleet, client, tmp_path):
    client.courses.create("cs1")
    client.roster.load("cs1", b"ada\nbob\n")
    write_tree(tmp_path, {"answer.sh": "echo 10"})
    client.submissions.put_autograder("cs1", "hw", write_tree(tmp_path / "own", SHELL_AUTOGRADER))
    client.runs.wait(client.submissions.submit("cs1", "hw", "ADA", tmp_path / "answer.sh")["run"])

    fleet.kill("control")
    closed = (utcnow() - timedelta(milliseconds=1)).isoformat()
    fleet.cli("assignment", "edit", "cs1", "hw", "--closes", closed)
    fleet.cli("schedule", "add", "cs1", "hw", "--final", write_tree(tmp_path / "final", STRICT))
    fleet.revive("control")

    wait_until(lambda: fleet.store.schedules.find_one()["settled"], "the schedule to be done")
    (schedule,) = client.schedules.list("cs1", "hw")
    (run_id,) = schedule["runs"]
    client.runs.wait(run_id)
    assert [line["score"] for line in client.grades.list("cs1", "hw")] == [1, None]
    client.courses.download("cs1", tmp_path / "all.zip", counted=True)
    theirs = unzipped(tmp_path / "all.zip")["hw/ada.zip"]
    assert unzipped(io.BytesIO(theirs)) == {"answer.sh": b"echo 10"}


def test_deleting_stops_what_is_running_and_costs_its_worker_nothing(fleet, client):
    client.courses.create("cs2")
    script = 'echo "$STUDENT_ID"; [ "$STUDENT_ID" = bob ] || sleep 170'
    stage = {"image": "host", "entrypoint": ["sh", "-c", script], "timeout": 170}
    client.assignments.put("cs2", "hw", {"student_pipeline": [stage]})

    def start(*students):
        run = client.runs.submit("cs2", "hw", [{"STUDENT_ID": each} for each in students])
        return run["id"], *wait_until(lambda: named("sleep", fleet.processes("w")), "a stage")

    run_id, sleeper = start("ada", "bob")
    client.roster.delete("cs2", "ada", confirm="ada")
    assert client.runs.wait(run_id, timeout=60)["jobs"] == {
        "queued": 0,
        "running": 0,
        "finished": 1,
        "total": 1,
    }
    wait_until(lambda: is_gone(sleeper), "ada's stage to end")

    _, sleeper = start("cy", "dee")
    client.courses.delete("cs2", confirm="cs2")
    wait_until(lambda: is_gone(sleeper), "cy's stage to end")

    assert fleet.store.jobs.count_documents({"course": "cs2"}) == 0
    assert not {"ada\n", "bob\n", "cy\n"} & set(fleet.store.logs.distinct("stdout"))
    assert client.workers.get("w")["status"] == "active"
    assert "Traceback" not in fleet.log("control") + fleet.log("web") + fleet.log("w")
