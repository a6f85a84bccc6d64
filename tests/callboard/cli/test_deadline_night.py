import csv
import hashlib
import subprocess
import threading

import pytest
from standardwebhooks import Webhook

from callboard.client import Client
from callboard.processes.supervisor import python_module
from tests.support.api import OPERATOR_TOKEN
from tests.support.classes import write_tree
from tests.support.fleet import Fleet
from tests.support.lacking import without
from tests.support.processes import is_gone, named
from tests.support.receiver import Receiver
from tests.support.waiting import wait_until

AUTOGRADER = {
    "callboard.toml": """
        max_score = 10
        [[stages]]
        run = "sh /autograder/grade.sh"
        [results]
        format = "gradescope"
    """,
    "grade.sh": """
        echo grading
        echo "{\\"score\\": $(tac answer || echo 0)}" > results.json
    """,
}


@pytest.fixture(scope="module")
def fleet(mongodb_server):
    # No heartbeat falls due in these tests, so whatever a worker learns, it learns by a nudge.
    with Fleet(mongodb_server, webhook_hosts="127.0.0.1", heartbeat_interval=300) as fleet:
        fleet.start_worker("good")
        yield fleet


@pytest.fixture
def client(fleet):
    with Client(fleet.env["CALLBOARD_URL"], OPERATOR_TOKEN) as client:
        yield client


@pytest.fixture
def course(client, request):
    return client.courses.create(request.node.name)["name"]


@pytest.fixture
def submit(client, course):
    def submit(script, students=1):
        stage = {"image": "host", "entrypoint": ["sh", "-c", script], "timeout": 170}
        client.assignments.put(course, "hw", {"student_pipeline": [stage]})
        run = client.runs.submit(course, "hw", [{}] * students)
        return run["id"], next(client.jobs.list(run["id"]))["id"]

    return submit


def sleepers(fleet, count):
    def found():
        asleep = named("sleep", fleet.processes("good"))
        return asleep if len(asleep) == count else None

    return wait_until(found, f"{count} sleeping processes")


def test_a_student_goes_ahead_of_2000_jobs_whose_cancel_leaves_no_process(fleet, client, submit):
    bulk, first = submit("setsid sleep 170 & sleep 170", students=2000)
    doomed = sleepers(fleet, 2)
    own_run, own = submit("true")
    assert client.jobs.get(own)["position"] == 0

    fleet.cli("job", "cancel", first)

    assert client.runs.wait(own_run, timeout=30)["state"] == "complete"
    doomed += sleepers(fleet, 2)
    started = fleet.store.jobs.find({"attempts": {"$ne": []}, "run": {"$in": [bulk, own_run]}})
    in_order = sorted(started, key=lambda job: job["attempts"][0]["started_at"])
    assert [job["run"] for job in in_order] == [bulk, own_run, bulk]

    cancelled = fleet.cli_json("run", "cancel", bulk)

    assert (cancelled["state"], cancelled["jobs"]["finished"]) == ("cancelled", 2000)
    wait_until(lambda: all(map(is_gone, doomed)), "the jobs' processes to die")
    assert fleet.store.jobs.count_documents({"run": bulk, "result.status": "cancelled"}) == 2000


def test_a_cancelled_job_keeps_what_it_had_printed(fleet, client, submit):
    _, job_id = submit("echo stuck here; sleep 170")
    sleepers(fleet, 1)

    client.jobs.cancel(job_id)

    assert wait_until(lambda: client.jobs.log(job_id)["stdout"], "its log") == "stuck here\n"
    assert client.jobs.get(job_id)["result"]["status"] == "cancelled"


def test_lines_reach_a_follower_while_the_job_runs_and_across_a_restart(fleet, client, submit):
    _, job_id = submit("echo one; sleep 170; echo two; sleep 170; yes | head -c 9000000; echo end")
    command = python_module("callboard", "job", "logs", "--follow", job_id)
    with subprocess.Popen(command, env=fleet.env, stdout=subprocess.PIPE, text=True) as follower:
        try:
            assert follower.stdout.readline() == "one\n"
            fleet.restart("web")
            sleepers(fleet, 1)[0].kill()
            assert follower.stdout.readline() == "two\n"
            assert client.jobs.get(job_id)["state"] == "running"
            sleepers(fleet, 1)[0].kill()
            rest = follower.stdout.read()
            assert follower.wait() == 0
        finally:
            follower.kill()

    assert "one\ntwo\n" + rest == client.jobs.log(job_id)["stdout"]
    assert rest.endswith("y\nend\n")


def test_a_receiver_that_was_down_gets_its_event_while_another_hangs(fleet, client, course, submit):
    released = threading.Event()
    with Receiver() as down, Receiver(lambda _: released.wait(60)).listen() as hanging:
        hook = fleet.cli_json("webhook", "add", course, down.url, "--event", "run.finished")
        slow = client.webhooks.add(course, hanging.url)
        run_id, _ = submit("true", students=10)  # more events than control has threads
        wait_until(
            lambda: (
                hanging.calls and any(it["error"] for it in client.webhooks.deliveries(hook["id"]))
            ),
            "a refused connection, and a call that hangs",
        )

        fleet.restart("control")
        down.listen()

        ((_, headers, body),) = wait_until(lambda: down.calls, "the event", timeout=60)
        assert {each["state"] for each in client.webhooks.deliveries(slow["id"])} == {"pending"}
        client.webhooks.remove(slow["id"])
        released.set()

    event = Webhook(hook["secret"]).verify(body, headers)
    assert (event["type"], event["data"]["id"]) == ("run.finished", run_id)


def test_one_regrade_mends_what_a_bad_worker_graded(fleet, client, course, tmp_path):
    client.submissions.put_autograder(course, "hw", write_tree(tmp_path / "hw", AUTOGRADER))

    def grade(*students):
        for student, points in students:
            work = write_tree(tmp_path / student, {"answer": str(points)})
            job = client.submissions.submit(course, "hw", student, work)
            client.runs.wait(job["run"], timeout=60)
        return job

    def exported():
        fleet.cli("export", course, "hw", "--out", tmp_path / "grades.csv")
        with (tmp_path / "grades.csv").open(encoding="utf-8-sig") as file:
            return {row["student"]: row["score"] for row in csv.DictReader(file)}

    grade(("ada", 9), ("bob", 8))
    fleet.terminate("good")
    fleet.start_worker("bad", env=without("tac", tmp_path / "bin", once=tmp_path / "broken"))
    grade(("cy", 7))
    (tmp_path / "broken").touch()  # after it has proved itself, so its zeros are believed
    disputed = grade(("di", 6), ("ed", 5))
    fleet.start_worker("good")
    assert exported() == {"ada": "9", "bob": "8", "cy": "7", "di": "0", "ed": "0"}

    replayed = fleet.cli_json("job", "replay", disputed["id"])
    assert (replayed["recorded"]["score"], replayed["replayed"]["score"]) == (0, 5)
    refused = fleet.cli("run", "regrade", "--worker", "bad", "--student", "eve", status=1)
    assert "student 'eve'" in refused.stderr

    regrade = fleet.cli_json("run", "regrade", "--worker", "bad")

    assert {it["students"][0]: it["changed"] for it in regrade["changes"]} == {
        "cy": False,
        "di": True,
        "ed": True,
    }
    assert {job["result"]["worker"] for job in client.jobs.list(regrade["id"])} == {"good"}
    assert exported() == {"ada": "9", "bob": "8", "cy": "7", "di": "6", "ed": "5"}
    assert len(list(client.runs.list(course=course))) == 6
    fleet.terminate("bad")

    fleet.cli("score", "override", course, "hw", "ed", "7.5", "--reason", "style points")
    shown = fleet.cli_json("score", "show", course, "hw", "ed")
    assert (shown["grade"]["score"], shown["overrides"][0]["reason"]) == (7.5, "style points")
    assert [job["result"]["score"] for job in shown["jobs"]] == [5, 0]
    assert hashlib.sha256(b"5").hexdigest() in fleet.cli("job", "show", disputed["id"]).stdout
