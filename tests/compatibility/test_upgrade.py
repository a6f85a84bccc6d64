"""The last release's `up` writes a folder, and today's takes it over.

The client (`old`), the command and the worker are the release's throughout.
"""

import json
import subprocess
from types import SimpleNamespace

import psutil
import pytest

from callboard.client import Client
from callboard.common.errors import Conflict, Forbidden, Invalid, NotFound, Unauthorized
from callboard.processes.readiness import wait_until_ready
from callboard.processes.supervisor import python_module
from tests.compatibility.release import PATIENCE, environment, running, up
from tests.compatibility.replies import known_then
from tests.support import onnx_models
from tests.support.classes import SHELL_AUTOGRADER, zipped
from tests.support.deploying import ECHO
from tests.support.receiver import Receiver
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

SETTINGS = {"CALLBOARD_HEARTBEAT_INTERVAL": "3", "CALLBOARD_WEBHOOK_HOSTS": "127.0.0.1"}
WORKER = "local-1"  # the one that `up` starts, which comes back in the folder that it had
GREETING = {"student_pipeline": [{"image": "host", "entrypoint": ["sh", "-c", "echo Hi $NETID"]}]}
SENTENCE = {"texts": ["today is sunny"]}


def put_autograder(old, assignment, folder):
    (folder / "autograder.zip").write_bytes(zipped(SHELL_AUTOGRADER))
    old.submissions.put_autograder("cs1", assignment, folder / "autograder.zip")


def graded(old, assignment, student, score, folder):
    (folder / "answer.sh").write_text(f"echo {score}")
    job = old.submissions.submit("cs1", assignment, student, folder / "answer.sh")
    old.runs.wait(job["run"], timeout=PATIENCE)
    return old.jobs.get(job["id"])


def write_a_term(old, receiver, folder):
    old.courses.create("cs1")
    old.webhooks.add("cs1", receiver.url)
    old.models.add("tiny", onnx_models.embedding(folder / "tiny"))
    old.models.deploy("tiny")

    put_autograder(old, "hw", folder)
    work = [("ada", 4), ("ada", 9), ("zoë", 7)]
    jobs = [graded(old, "hw", student, score, folder) for student, score in work]
    assert [job["result"]["score"] for job in jobs] == [4, 9, 7]
    old.grades.override("cs1", "hw", "zoë", 8, reason="test 4 was wrong")
    old.assignments.put("cs1", "greet", GREETING)
    old.assignments.put("cs1", "lab", GREETING | {"labels": {"room": "lab"}})

    old.models.wait("tiny", timeout=PATIENCE)
    return SimpleNamespace(
        job=jobs[1],
        queued_run=old.runs.submit("cs1", "lab", [{"NETID": "ada"}]),  # no worker is in the lab yet
        token=old.tokens.create("submit", course="cs1")["token"],
        vectors=old.models.predict("tiny", SENTENCE)["output"],
    )


def read_the_term(old, term):
    job = term.job["id"]
    return {
        "courses": old.courses.list(),
        "tokens": old.tokens.list(),
        "audit": old.audit.list(),
        "webhooks": old.webhooks.list(),
        "assignments": old.assignments.list("cs1"),
        "runs": old.runs.list(),
        "run": old.runs.get(term.job["run"]),
        "jobs": old.jobs.list(term.job["run"]),
        "job": old.jobs.get(job),
        "log": old.jobs.log(job),
        "evidence": old.jobs.evidence(job),
        "recipe": old.jobs.recipe(job),
        "result": old.grades.result(job),
        "feedback": old.grades.feedback(job),
        "submissions": old.submissions.history("cs1", "hw", "ada"),
        "grades": old.grades.list("cs1", "hw"),
        "overrides": old.grades.overrides("cs1", "hw"),
        "versions": old.models.get("tiny")["versions"],
    }


@pytest.fixture(scope="module")
def receiver():
    with Receiver().listen() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def term(release, receiver, tmp_path_factory):
    """What the release stored, with what it said of it as `replies`. Its `up` has stopped."""
    home = tmp_path_factory.mktemp("term")
    command = release.command("up", "--port", 0, "--workers", 1)
    with up("old-up", command, home / "data", SETTINGS) as env, release.client(env) as old:
        term = write_a_term(old, receiver, home)
        term.folder, term.replies = home / "data", read_the_term(old, term)
    return term


@pytest.fixture(scope="module")
def upgraded(release, term):
    """Today's server on that folder. Its `replies` are from before any new work."""
    command = python_module("callboard", "up", "--port", 0, "--workers", 0)
    with up("new-up", command, term.folder, SETTINGS) as env, release.client(env) as old:
        replies = read_the_term(old, term)
        flags = ["--dir", term.folder / "workers" / WORKER, "--label", "room=lab"]
        command = release.command("worker", "start", WORKER, *flags)
        joining = {name: env[name] for name in ("CALLBOARD_URL", "CALLBOARD_CLUSTER_TOKEN")}
        with running("old-worker", command, joining, term.folder.parent) as worker:
            wait_until_ready("the worker", lambda: old.workers.get(WORKER)["alive"], [worker])
            yield SimpleNamespace(env=env, old=old, replies=replies, worker=worker)


@pytest.fixture
def old(upgraded):
    return upgraded.old


def test_the_release_can_import_none_of_todays_code(release):
    script = """
import importlib.util, callboard, tasks, web, workers
assert not importlib.util.find_spec("callboard.common")  # which came after it
print(*(package.__path__[0] for package in (callboard, tasks, web, workers)), sep="\\n")
"""
    command = [release.python, "-P", "-c", script]
    folders = subprocess.check_output(command, env=environment({}), text=True).splitlines()

    assert [folder.startswith(str(release.packages)) for folder in folders] == [True] * 4


def test_what_it_stored_reads_the_same(term, upgraded):
    for what, then in term.replies.items():
        assert then, what
        assert known_then(upgraded.replies[what], then) == then, what


def test_its_worker_finishes_what_was_queued_before_the_upgrade(term, old):
    assert old.runs.wait(term.queued_run["id"], timeout=PATIENCE)["state"] == "complete"

    [job] = old.jobs.list(term.queued_run["id"])
    assert old.jobs.log(job["id"])["stdout"] == "Hi ada\n"
    assert "Hi ada" in json.dumps(old.jobs.follow(job["id"]))


def test_its_worker_grades_a_new_submission_and_the_webhook_hears(old, receiver, tmp_path):
    job = graded(old, "hw", "alan", 6, tmp_path)

    assert (job["result"]["status"], job["result"]["worker"]) == ("graded", WORKER)
    scores = {line["student"]: line["score"] for line in old.grades.list("cs1", "hw")}
    assert scores == {"ada": 9, "alan": 6, "zoë": 8}
    wait_until(lambda: job["id"] in json.dumps(receiver.events()), "the delivery")


def test_its_worker_grades_with_an_autograder_that_todays_server_read(old, tmp_path):
    put_autograder(old, "hw2", tmp_path)

    assert graded(old, "hw2", "ada", 3, tmp_path)["result"]["score"] == 3


def test_its_worker_proves_itself_on_a_solution_and_a_crash_is_then_a_zero(upgraded, old, tmp_path):
    put_autograder(old, "hw3", tmp_path)
    (tmp_path / "answer.sh").write_text("echo 10")
    with Client(upgraded.env["CALLBOARD_URL"], upgraded.env["CALLBOARD_TOKEN"]) as today:
        today.submissions.put_solution("cs1", "hw3", tmp_path / "answer.sh")

    result = graded(old, "hw3", "ada", "; kill -SEGV $PPID", tmp_path)["result"]

    assert (result["status"], result["score"]) == ("graded", 0)


def test_its_worker_regrades_a_stored_submission(old):
    run = old.regrades.start(course="cs1", assignment="hw", students=["zoë"])
    old.runs.wait(run["id"], timeout=PATIENCE)

    [change] = old.regrades.changes(run["id"])
    assert (change["after"]["score"], change["changed"]) == (7, False)


def test_its_worker_serves_the_stored_model_again(term, old):
    wait_until(lambda: old.models.get("tiny")["state"] == "DEPLOYED", "the replica", PATIENCE)

    answer = old.models.predict("tiny", SENTENCE)

    assert (answer["worker"], answer["output"]) == (WORKER, term.vectors)


def test_its_worker_serves_a_new_model_with_the_releases_code(release, upgraded, old, tmp_path):
    (tmp_path / "model.py").write_text(ECHO)
    old.models.add("echo", tmp_path / "model.py")
    old.models.deploy("echo")
    old.models.wait("echo", timeout=PATIENCE)

    output = old.models.predict("echo", {"echo": "hello"})["output"]

    assert output["echo"] == "hello"
    agent = psutil.Process(upgraded.worker.pid)
    ours = [each for each in [agent, *agent.children()] if "-m" in each.cmdline()]
    assert output["pid"] in [each.pid for each in ours]
    assert {each.cmdline()[0] for each in ours} == {release.python}
    assert old.models.undeploy("echo")["state"] == "UNDEPLOYED"


def test_its_worker_is_sent_no_memory_limit_and_no_version_with_variables(upgraded, old, tmp_path):
    (source := tmp_path / "model.py").write_text(ECHO)
    with Client(upgraded.env["CALLBOARD_URL"], upgraded.env["CALLBOARD_TOKEN"]) as new:
        new.models.add("limited", source, memory_bytes=2**27)
        new.models.deploy("limited")
        new.models.wait("limited", timeout=PATIENCE)
        new.models.configure("limited", env={"MODE": "fast"})

        assert "may need an upgrade" in new.models.get("limited")["reason"]
        assert new.models.predict("limited", {})["version"] == 1
        new.models.delete("limited", force=True)


def test_its_worker_serves_a_converted_model_and_ignores_no_option(upgraded, tmp_path):
    folder = onnx_models.embedding(tmp_path)
    (folder / "callboard.json").write_text('{"notes": ["converted: from PyTorch"]}')
    with Client(upgraded.env["CALLBOARD_URL"], upgraded.env["CALLBOARD_TOKEN"]) as new:
        assert new.models.add("converted", folder)["spec"]["notes"]
        new.models.deploy("converted")
        new.models.wait("converted", timeout=PATIENCE)

        assert "truncated" not in new.models.predict("converted", SENTENCE, kind="query")
        with pytest.raises(Conflict, match="upgrade it"):
            new.models.predict("converted", SENTENCE, truncate=False)
        new.models.delete("converted", force=True)


def test_its_command_reads_todays_replies(release, term, upgraded):
    assert WORKER in release.run("worker", "list", env=upgraded.env)
    assert "graded" in release.run("job", "show", term.job["id"], env=upgraded.env)
    assert "tiny" in release.run("model", "show", "tiny", env=upgraded.env)
    assert release.run("status", env=upgraded.env)


def through_celery(old, term, **changes):
    arguments = {"course": "cs1", "assignment": "greet", "token": term.token, "students_env": [{}]}
    return old.submit_through_celery(**arguments | changes)


def test_a_stored_token_still_submits_through_celery(term, old):
    run_id = through_celery(old, term)["run_id"]

    assert old.runs.wait(run_id, timeout=PATIENCE)["state"] == "complete"


@pytest.mark.parametrize(
    ("changes", "refusal"),
    [
        ({"students_env": "ada"}, Invalid),
        ({"token": "wrong"}, Unauthorized),
        ({"course": "cs2"}, Forbidden),
        ({"assignment": "nope"}, NotFound),
    ],
)
def test_a_refusal_through_celery_is_of_the_releases_own_class(term, old, changes, refusal):
    with pytest.raises(refusal):
        through_celery(old, term, **changes)


def test_a_refusal_over_http_is_of_the_releases_own_class(old):
    with pytest.raises(NotFound):
        old.models.get("nope")
