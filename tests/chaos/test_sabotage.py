"""The clients and the checker, against a copy of the product with one safeguard cut out."""

import base64
import json
import shutil
from contextlib import contextmanager
from datetime import timedelta
from types import SimpleNamespace

import pytest
from standardwebhooks import Webhook

from callboard.common.clock import utcnow
from callboard.common.ids import random_id
from tests.chaos import history as saw
from tests.chaos import remains, sickness
from tests.chaos.checker import check
from tests.chaos.clients import Clients
from tests.chaos.cluster import GRADERS, RECEIVER
from tests.chaos.hearsay import Hearsay
from tests.support import machines
from tests.support.fleet import HEARTBEAT_INTERVAL
from tests.support.jobs import processes_with
from tests.support.paths import ROOT
from tests.support.programs import cannot_run
from tests.support.waiting import wait_until
from workers.sandbox import cgroups


@pytest.fixture
def sabotaged(mongodb_server, tmp_path):
    @contextmanager
    def fleet_with(file, replacements):
        # The other packages run as they are.
        shutil.copytree(ROOT / "callboard", tmp_path / "callboard")
        code = (tmp_path / file).read_text()
        for old, new in replacements.items():
            assert code.count(old) == 1, f"{file} has changed; sabotage it in another way"
            code = code.replace(old, new)
        (tmp_path / file).write_text(code)
        fleet = machines.FleetOfMachines(mongodb_server, cooldown_range="0.1,0.1")
        fleet.env["PYTHONPATH"] = str(tmp_path)
        with fleet:
            clients = Clients(fleet, [fleet.url], saw.History())
            clients.set_up(stage_seconds=60)
            try:
                yield fleet, clients
            finally:
                fleet.kill(*fleet.workers)
                for worker in fleet.workers:
                    remains.sandbox_of(fleet, worker).clean_up()

    return fleet_with


def broken_rules(clients):
    clients.read_everything()
    return {violation.rule for violation in check(clients.history)}


def start_a_job_on_a(fleet, clients):
    fleet.start_worker("a")
    run = clients.submit_by_celery(nap=2)
    wait_until(lambda: processes_with(clients.mark), "the job to start")
    return run


@pytest.mark.slow
def test_without_the_lease_check_a_double_result_is_caught(sabotaged):
    unchecked = {
        "if held and (": 'job["lease"] = {"id": lease_id}\n    if (',
        ', "lease.id": attempt["lease"]}': "}",
    }
    with sabotaged("callboard/jobs/attempts.py", unchecked) as (fleet, clients):
        run = start_a_job_on_a(fleet, clients)
        fleet.kill("web")
        outbox = fleet.worker_folder("a") / "outbox"
        wait_until(lambda: list(outbox.glob("*.json")), "the result to wait in the outbox")
        fleet.kill("a")
        fleet.revive("web")
        fleet.start_worker("b")
        clients.follow(run)
        assert broken_rules(clients) == set()

        fleet.start_worker("a")

        assert broken_rules(clients) == {"double result"}


@pytest.mark.slow
def test_without_the_sweep_of_silent_workers_stuck_work_is_caught(sabotaged):
    with sabotaged("callboard/upkeep/sweeps.py", {"worker_lifecycle.expire_silent,": ""}) as (
        fleet,
        clients,
    ):
        start_a_job_on_a(fleet, clients)
        fleet.kill("a")
        fleet.start_worker("b")
        clients.follow(clients.submit_by_celery(nap=0))  # the fleet works, but for that job

        expiry = fleet.store.workers.find_one({"_id": "a"})["expires_at"]
        four_ticks_on = expiry + timedelta(seconds=2 * HEARTBEAT_INTERVAL)
        wait_until(lambda: utcnow() > four_ticks_on, "the sweep to have had its chances")

        assert broken_rules(clients) == {"stuck"}
        assert fleet.store.jobs.count_documents({"lease.worker": "a"}) == 1


@pytest.mark.slow
def test_a_reply_sent_before_its_write_is_caught(sabotaged):
    later = "__import__('threading').Timer(600, store.runs.insert_one, [run]).start()"
    write_behind = {"store.runs.insert_one(run)": later}
    with sabotaged("callboard/jobs/runs.py", write_behind) as (fleet, clients):
        clients.submit_by_celery()
        fleet.kill("control")

        assert broken_rules(clients) == {"lost"}


@pytest.mark.slow
def test_without_second_opinions_an_undeserved_zero_is_caught(sabotaged):
    if obstacle := machines.why_not():
        cannot_run(obstacle)
    trusting = {'{"lease.unproven": True}': '{"lease.unproven": False}'}
    with sabotaged("callboard/jobs/attempts.py", trusting) as (fleet, clients):
        for name in "ab":
            fleet.add_machine(name)
        fleet.start_workers("a", "b")

        sickness.grade_without_a_tool(clients, fleet, "a", with_solution=False)
        clients.read_final_scores()

        assert broken_rules(clients) == {"undeserved zero"}


@pytest.fixture
def own_fleet(mongodb_server):
    with machines.FleetOfMachines(mongodb_server) as fleet:
        yield fleet


def test_a_process_and_a_folder_left_behind_are_found(own_fleet):
    own_fleet.start_worker("a")
    clients = Clients(own_fleet, [own_fleet.url], saw.History())
    clients.set_up(stage_seconds=60)
    run = clients.submit_by_celery(nap=60)
    wait_until(lambda: processes_with(clients.mark), "the job to start")

    held = "\n".join(remains.leaks(own_fleet, clients.mark))
    own_fleet.client.runs.cancel(run)

    assert clients.mark in held
    assert "sandbox/job-" in held
    assert ("the cgroup" in held) == bool(cgroups.find().folders.keys() - {"cpuset"})
    wait_until(lambda: not remains.leaks(own_fleet, clients.mark), "nothing to be left")


def test_a_container_left_behind_is_found(podman):
    idle = SimpleNamespace(roles={}, workers={}, env={"TEST_FLEET": random_id()})
    with podman.client() as api:
        container = api.create_container(podman.image)["Id"]
        found = remains.leaks(idle, random_id(), [podman])
        api.remove_container(container)

    assert f"the container {container}, created" in found


def test_a_call_signed_with_another_secret_is_noticed(tmp_path):
    stand_ins = {name: SimpleNamespace(output=tmp_path / name) for name in (RECEIVER, *GRADERS)}
    for each in stand_ins.values():
        each.output.touch()
    ours, other = (base64.b64encode(letter * 32).decode() for letter in (b"a", b"b"))
    body, now = json.dumps({"type": "run.finished", "data": {"id": "r"}}), utcnow()
    with stand_ins[RECEIVER].output.open("w") as log:
        for secret in (ours, other):
            headers = {"webhook-id": "msg_1", "webhook-timestamp": str(int(now.timestamp()))}
            headers["webhook-signature"] = Webhook(secret).sign("msg_1", now, body)
            print(json.dumps({"headers": headers, "body": body, "accepted": True}), file=log)
    history = saw.History()

    Hearsay(SimpleNamespace(stand_ins=stand_ins), history).catch_up(ours)

    assert [call.is_signed for call in history] == [True, False]
