import threading
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from callboard.client.transport import Transport
from callboard.common.errors import StaleIncarnation, Unauthorized, Unavailable
from callboard.settings import Settings
from tests.support.grading import PASSED
from workers import agent, jobs
from workers.admission import Admission
from workers.api import Api
from workers.cache import Cache
from workers.checks import SelfChecks
from workers.host import Host
from workers.outbox import Outbox
from workers.sandbox import Probe, capacity
from workers.sandbox.shortages import Shortages
from workers.shutdown import Shutdown

BOTH = Probe(frozenset({"bubblewrap", "docker"}), {"bubblewrap": {}, "docker": {}}, {})
NO_DOCKER = Probe(frozenset({"bubblewrap"}), {"bubblewrap": {}}, {"docker": "no daemon"})


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    (tmp_path / "key").touch()
    return Host("w1", tmp_path, 1, {}, "lab-1")


def checks_of(host, probe=lambda: BOTH, caches=(), admission=None):
    sandbox = SimpleNamespace(probe=probe, shortages=Shortages())
    return SelfChecks(host, sandbox, list(caches), 1, admission or Admission(host.directory))


def test_a_missing_daemon_is_a_problem_only_once_it_has_answered(host):
    checks = checks_of(host, iter([NO_DOCKER, BOTH, NO_DOCKER]).__next__)

    problems = [checks.found["problems"] for _ in range(3) if checks.run()]

    assert problems == [{}, {}, {"docker": "no daemon"}]


def test_a_full_disk_is_first_met_by_emptying_the_caches_of_what_is_not_in_use(host, monkeypatch):
    cache = Cache(host.directory / "cache")
    checks = checks_of(host, caches=[cache])

    with cache.entry("big", lambda path: path.write_text("x")) as entry:
        monkeypatch.setattr(capacity, "disk_is_low", lambda *_: entry.exists())
        checks.run()
        assert "less than 1 MiB is free" in checks.found["problems"]["disk"]

    assert checks.run()
    assert checks.found["problems"] == {}


def test_a_disk_that_jobs_have_filled_stops_claims_and_is_a_problem_only_if_it_stays_full(
    host, monkeypatch
):
    admission = Admission(host.directory)
    checks = checks_of(host, admission=admission)

    with admission.turn({"lease": "l"}, threading.Event()):
        monkeypatch.setattr(capacity, "disk_is_low", lambda *_: True)
        checks.run()
        assert (checks.found["problems"], admission.is_open()) == ({}, False)

    checks.run()
    assert "disk" in checks.found["problems"]


def test_a_worker_whose_own_files_were_removed_says_so(host):
    (host.directory / "key").unlink()
    checks = checks_of(host)

    checks.run()

    assert "were removed; restart it" in checks.found["problems"]["disk"]


def test_a_job_waits_for_files_that_the_api_can_not_serve_just_now(monkeypatch):
    monkeypatch.setattr(jobs, "_RETRY_SECONDS", 0)
    outage = [Unavailable("web is down")] * 2

    def download(*_):
        if outage:
            raise outage.pop()

    files = SimpleNamespace(unchanged_entry=lambda *_: nullcontext(), download=download)
    grader = SimpleNamespace(grade=lambda *_, **__: PASSED)
    sandbox = SimpleNamespace(shortages=Shortages())
    runner = jobs.JobRunner(sandbox, grader, files, listen=lambda _: nullcontext())
    job = {
        "id": "j",
        "lease": "l",
        "autograder": {"file": {"sha256": ""}},
        "submission": {"file": {}},
    }

    assert runner.run(job, threading.Event()) == PASSED


def test_no_registration_is_left_waiting_at_an_api_that_does_not_answer():
    api, routes = Api(Settings(cluster_token="token"), "w1"), []

    def time_out(_method, route, _body):
        routes.append(route)
        raise Unavailable("timed out")

    api.transport = SimpleNamespace(call=time_out)
    with pytest.raises(Unavailable):
        api.register({})

    assert routes == ["/workers/w1/heartbeat"]


@pytest.mark.parametrize(
    ("is_dropped", "taken"),
    [
        pytest.param(lambda calls: len(calls) < 4, ["report", "register"], id="outage"),
        pytest.param(lambda calls: calls[-1] == "report", ["register"], id="result-never-passes"),
    ],
)
def test_a_restarted_worker_keeps_its_result_through_an_outage_and_joins_in_any_case(
    tmp_path, monkeypatch, is_dropped, taken
):
    calls, heard, shutdown = [], [], Shutdown()

    def call(_transport, _method, route, *_, **__):
        calls.append(route.rpartition("/")[2])
        if len(calls) > 20:
            shutdown.signal(within=0)
        if is_dropped(calls):
            raise Unavailable("connection reset")
        if calls[-1] == "heartbeat":
            raise StaleIncarnation
        heard.append(calls[-1])

    def register(_):
        heard.append("register")
        shutdown.signal(within=0)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(agent, "_RETRY_SECONDS", 0)
    monkeypatch.setattr(agent.Agent, "_register", register)
    monkeypatch.setattr(Transport, "call", call)
    settings = Settings(cluster_token="token")
    Outbox(tmp_path / "outbox", Api(settings, "w1")).deliver("j", {"lease": "l"})

    agent.Agent(settings, Host("w1", tmp_path, 0, {}, "lab-1"), "key", shutdown).run()

    assert heard == taken


@pytest.mark.parametrize("has_answered", [False, True])
def test_a_starting_worker_gives_up_only_on_an_api_that_never_answered(
    tmp_path, monkeypatch, has_answered
):
    tries, shutdown = [], Shutdown()

    def call(_transport, _method, route, *_, **__):
        if has_answered and route.endswith("heartbeat"):
            raise StaleIncarnation
        tries.append(route)
        if len(tries) == 5:
            shutdown.signal(within=0)
        raise Unavailable("not now")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(agent, "_RETRY_SECONDS", 0)
    monkeypatch.setattr(agent, "_FIRST_CONTACT_SECONDS", 0)
    monkeypatch.setattr(Transport, "call", call)
    host = Host("w1", tmp_path, 0, {}, "lab-1")

    with nullcontext() if has_answered else pytest.raises(Unavailable):
        agent.Agent(Settings(cluster_token="token"), host, "key", shutdown).run()

    assert len(tries) == (5 if has_answered else 1)


def test_a_worker_whose_token_was_replaced_during_an_outage_logs_both(
    tmp_path, monkeypatch, caplog
):
    errors = [Unavailable("502"), Unavailable("503"), Unauthorized("no such token")]
    shutdown = Shutdown()

    def heartbeat(*_, **__):
        if not errors:
            shutdown.signal(within=0)
            raise Unauthorized("still none")
        raise errors.pop(0)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(agent, "_RETRY_SECONDS", 0)
    monkeypatch.setattr(agent.Agent, "_register", lambda _: None)
    monkeypatch.setattr(Transport, "call", lambda *_, **__: None)
    monkeypatch.setattr(Api, "heartbeat", heartbeat)
    host = Host("w1", tmp_path, 0, {}, "lab-1")

    agent.Agent(Settings(cluster_token="token"), host, "key", shutdown).run()

    logged = [str(record.error) for record in caplog.records if record.msg == "api.unreachable"]
    assert logged == ["502", "no such token"]
