"""Whole fleets, with hosts that break, die, leave and lose touch."""

import os
import shutil
import signal
import time
from functools import partial

import pytest

from callboard.processes import programs
from tests.support.deploying import ECHO, add, under_load
from tests.support.fleet import HEARTBEAT_INTERVAL, Fleet
from tests.support.processes import named
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def fleet(mongodb_server, tmp_path_factory):
    hosts = tmp_path_factory.mktemp("discovery") / "hosts"
    hosts.touch()
    with Fleet(mongodb_server, discovery_script=f"cat {hosts}") as fleet:
        fleet.hosts_file = hosts
        fleet.client.courses.create("cs1")
        yield fleet


@pytest.fixture(autouse=True)
def _no_worker_left(fleet):
    yield
    running = [worker for worker in fleet.workers if fleet.pid(worker)]
    for worker in running:
        fleet.children[worker].signal(signal.SIGINT)
    wait_until(lambda: not any(map(fleet.pid, running)), "the workers to leave")


def submit(fleet, script, students=1, name="hw"):
    stage = {"image": "host", "entrypoint": ["sh", "-c", script]}
    fleet.client.assignments.put("cs1", name, {"student_pipeline": [stage]})
    return fleet.client.runs.submit("cs1", name, [{"N": str(n)} for n in range(students)])["id"]


def jobs_of(fleet, run, **query):
    return list(fleet.store.jobs.find({"run": run, **query}, sort=[("index", 1)]))


def finished(fleet, run):
    wait_until(lambda: fleet.client.runs.get(run)["state"] == "complete", "the run to end", 150)
    return jobs_of(fleet, run)


def running(fleet, run, count=1):
    wait_until(lambda: len(jobs_of(fleet, run, state="running")) >= count, "jobs to start")


def row(fleet, worker):
    return fleet.client.workers.get(worker)


def events(fleet, worker):
    """Without the line that says that the tests' workers have no Docker."""
    return [line["event"] for line in row(fleet, worker)["history"] if "docker" not in line["why"]]


def sleepers(fleet, worker):
    return named("sleep", fleet.processes(worker))


class BreakableBwrap:
    """A `bwrap` for one worker's PATH, which fails for as long as it is broken."""

    def __init__(self, fleet, name):
        folder = fleet.folder / name
        folder.mkdir()
        self._broken = folder / "broken"
        self.env = {"PATH": f"{folder}:{os.environ['PATH']}"}
        script = folder / "bwrap"
        script.write_text(
            f"#!/bin/sh\n[ -e {self._broken} ] && . {self._broken}\n"
            f'exec {programs.find("bwrap")} "$@"\n'
        )
        script.chmod(0o755)

    def break_for_all(self):
        self._broken.write_text("echo 'bwrap: out of order' >&2; exit 1\n")

    def break_for_jobs(self):
        """The self-check's sandbox has no job id among the arguments in its files."""
        self._broken.write_text(
            "for fd in /proc/$$/fd/*; do [ -f $fd ] && grep -qa 'GRADING_JOB_I[D]' $fd && "
            "{ echo 'bwrap: out of order' >&2; exit 1; }; done\n"
        )

    def mend(self):
        self._broken.unlink()


def test_one_broken_worker_of_four_spoils_nothing_and_works_again_once_mended(fleet):
    bwrap = BreakableBwrap(fleet, "subtle")
    bwrap.break_for_jobs()
    fleet.start_worker("broken", slots=2, env=bwrap.env, wait=False)
    fleet.start_workers("good-1", "good-2", "good-3", slots=2)
    fleet.wait_for_workers("broken")

    jobs = finished(fleet, submit(fleet, "exit $((N % 2))", 200))

    outcomes = [(job["result"]["status"], job["result"]["success"]) for job in jobs]
    assert outcomes == [("graded", True), ("graded", False)] * 100
    broken = row(fleet, "broken")
    assert 1 <= broken["jobs_handed"] <= 10
    assert "bubblewrap" not in broken["problems"]
    assert broken["probation"]
    assert broken["failures"] >= 1
    assert [row(fleet, f"good-{n}")["failures"] for n in (1, 2, 3)] == [0, 0, 0]

    bwrap.mend()
    for n in (1, 2, 3):
        assert fleet.terminate(f"good-{n}") == 0
    (job,) = finished(fleet, submit(fleet, "true"))
    assert (job["result"]["worker"], job["result"]["success"]) == ("broken", True)
    wait_until(lambda: not row(fleet, "broken")["probation"], "its probation to end")


def test_a_killed_worker_takes_its_id_back_before_it_could_have_expired(mongodb_server):
    with Fleet(mongodb_server, heartbeat_interval=1000) as fleet:
        fleet.client.courses.create("cs1")
        fleet.start_worker("phoenix")
        run = submit(fleet, "sleep 600")
        running(fleet, run)

        fleet.kill("phoenix")
        fleet.start_worker("phoenix")

        wait_until(lambda: jobs_of(fleet, run, state="queued"), "its job to be requeued")
        (listed,) = fleet.cli_json("worker", "list")
        assert (listed["alive"], listed["status"], listed["failures"]) == (True, "cooling", 1)
        impostor = fleet.cli("worker", "start", "phoenix", "--dir", fleet.folder / "x", status=1)
        assert "already alive" in impostor.stderr

        fleet.cli("worker", "resume", "phoenix")
        running(fleet, run)


def test_a_rolling_restart_under_grading_and_predictions_fails_nothing(fleet, tmp_path):
    names = ["roll-1", "roll-2"]
    fleet.start_workers(*names)
    add(fleet.client, "echo", ECHO, tmp_path)
    fleet.cli("model", "deploy", "echo", "--replicas", 1, "--wait")
    runs = []

    def keep_busy(name):
        if not fleet.store.jobs.find_one({"state": "queued"}):
            runs.append(submit(fleet, "sleep 0.5", 4))
        return row(fleet, name)["slots_in_use"]

    with under_load(fleet.client, "echo", clients=2) as load:
        for name in names:
            wait_until(partial(keep_busy, name), f"a job on {name}")
            assert fleet.terminate(name, timeout=60) == 0
            fleet.start_worker(name)

    assert load.answers
    assert (load.errors, load.fewest_ready) == ([], 1)
    jobs = [job for run in runs for job in finished(fleet, run)]
    assert {(len(job["attempts"]), job["result"]["success"]) for job in jobs} == {(1, True)}
    for name in names:
        assert row(fleet, name)["failures"] == 0
        assert events(fleet, name) == ["joined", "draining", "signed_off", "joined"]
    fleet.cli("model", "undeploy", "echo")


def test_five_intervals_without_web_lose_no_worker_old_or_new_and_repeat_no_job(fleet):
    fleet.start_worker("patient", slots=2)
    run = submit(fleet, "sleep 2", 3)
    wait_until(lambda: len(sleepers(fleet, "patient")) == 2, "two jobs to start")

    fleet.kill("web")
    back_at = time.monotonic() + 5 * HEARTBEAT_INTERVAL
    outbox = fleet.worker_folder("patient") / "outbox"
    wait_until(lambda: list(outbox.glob("*.json")), "a result to wait on disk")
    wait_until(lambda: time.monotonic() > back_at, "five intervals to pass")
    fleet.start_worker("early", slots=0, wait=False)
    wait_until(lambda: "worker.waiting" in fleet.log("early"), "a new worker to say why it waits")
    assert (fleet.worker_folder("early") / "heartbeat-tried").exists()
    fleet.revive("web")

    fleet.wait_for_workers("early")
    jobs = finished(fleet, run)
    assert [job["result"]["success"] for job in jobs] == [True] * 3
    assert events(fleet, "patient") == events(fleet, "early") == ["joined"]
    # Not by attempts: a claim that timed out while web was starting is one, and runs nothing.
    assert fleet.terminate("patient") == 0
    assert fleet.log("patient").count("event=job.ran") == 3


def test_a_worker_paused_past_its_expiry_stops_its_stale_job_and_rejoins(fleet):
    fleet.start_worker("sleepy")
    run = submit(fleet, "sleep 600")
    wait_until(lambda: sleepers(fleet, "sleepy"), "the job to start")

    fleet.pause("sleepy")
    wait_until(lambda: jobs_of(fleet, run, state="queued"), "its job to be requeued")
    fleet.client.runs.cancel(run)
    fleet.resume("sleepy")

    wait_until(lambda: row(fleet, "sleepy")["alive"], "it to rejoin")
    wait_until(lambda: not sleepers(fleet, "sleepy"), "the stale job to be killed")
    assert events(fleet, "sleepy")[:3] == ["joined", "expired", "cooled"]


def test_a_drained_worker_hands_its_job_back_at_the_deadline_and_exits(fleet):
    fleet.start_worker("tired")
    run = submit(fleet, "sleep 600")
    running(fleet, run)

    assert "gone" in fleet.cli("worker", "drain", "tired", "--deadline", 0.5, "--wait").stdout

    wait_until(lambda: fleet.children["tired"].exit_status == 0, "the worker to exit")
    (job,) = jobs_of(fleet, run)
    assert (job["state"], job["attempts"][0]["excused"]) == ("queued", True)
    assert row(fleet, "tired")["failures"] == 0
    fleet.client.runs.cancel(run)


def test_a_worker_whose_runner_is_broken_says_why_and_recovers_by_itself(fleet):
    bwrap = BreakableBwrap(fleet, "blatant")
    bwrap.break_for_all()
    fleet.start_worker("checked", env=bwrap.env)
    run = submit(fleet, "true")

    assert "out of order" in row(fleet, "checked")["problems"]["bubblewrap"]
    (job,) = jobs_of(fleet, run)
    assert fleet.client.jobs.get(job["_id"])["waiting_for"] == "no live worker has bubblewrap"

    bwrap.mend()
    (job,) = finished(fleet, run)
    assert len(job["attempts"]) == 1
    assert "bubblewrap" not in row(fleet, "checked")["problems"]


def test_a_worker_short_of_disk_says_so(fleet):
    more_than_there_is = shutil.disk_usage(fleet.folder).total // 2**20 + 1
    fleet.start_worker("full", "--min-free-disk", more_than_there_is)

    wait_until(lambda: row(fleet, "full")["status"] == "cooling", "its check to be stored")
    assert "is free in" in fleet.cli("worker", "list").stdout


def test_a_model_serves_through_an_empty_discovery_list_until_it_has_a_successor(fleet, tmp_path):
    models = fleet.client.models
    fleet.hosts_file.write_text("lab-8\n")
    fleet.start_worker("dropped", "--hostname", "lab-8", slots=0)
    listed = {"_id": "dropped", "health.listed": True}
    wait_until(lambda: fleet.store.workers.find_one(listed), "the script to list it")
    add(fleet.client, "kept", ECHO, tmp_path)
    models.deploy("kept")
    models.wait("kept")

    with under_load(fleet.client, "kept") as load:
        fleet.hosts_file.write_text("")
        wait_until(lambda: row(fleet, "dropped")["status"] == "draining", "the script to drop it")
        fleet.start_worker("successor", slots=0)
        wait_until(
            lambda: [it["worker"] for it in models.get("kept")["replicas"]] == ["successor"],
            "the replica to move",
        )

    assert (load.errors, load.fewest_ready) == ([], 1)
    models.delete("kept", force=True)


def test_a_host_that_the_discovery_script_drops_waits_until_it_is_listed_again(fleet):
    fleet.hosts_file.write_text("lab-1:2\n")
    fleet.start_worker("found", "--hostname", "lab-1", slots=4)
    wait_until(lambda: row(fleet, "found")["slots"] == 2, "the script to list it")
    assert "lab-1:2" in fleet.cli("worker", "list", "--hostfile").stdout.split()

    fleet.hosts_file.write_text("")
    wait_until(lambda: row(fleet, "found")["status"] == "draining", "the script to drop it")
    run = submit(fleet, "true")
    assert "lab-1" not in fleet.cli("worker", "list", "--hostfile").stdout
    assert jobs_of(fleet, run, state="queued")

    fleet.hosts_file.write_text("lab-1\n")
    assert finished(fleet, run)[0]["result"]["worker"] == "found"
