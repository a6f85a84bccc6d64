"""A WebSocket grader's session, on a scripted socket, while MongoDB comes and goes."""

import json
from dataclasses import replace
from queue import SimpleQueue

import pytest
from flask import Response
from pymongo.errors import AutoReconnect

from callboard.compat.broadway import graders
from callboard.jobs import attempts
from callboard.upkeep import worker_lifecycle
from tasks.dispatch import Dispatcher
from tests.support.broadway import COMPLETE, result
from web.v1 import sockets

PING = None


@pytest.fixture
def settings(settings):
    """A session tries a claim again after half an interval."""
    return replace(settings, heartbeat_interval=1)


@pytest.fixture
def store(real_store):
    return real_store


@pytest.fixture
def dispatcher(redis_server, real_redis):
    return Dispatcher.connect(redis_server.url)


class ScriptedGrader:
    """Grades two jobs, with a ping after each."""

    def __init__(self):
        self.closings = []
        self._heard = SimpleQueue()

    def receive(self):
        yield self._message("register", {"hostname": "rack"})
        assert self._heard.get(timeout=30) == {"success": True}
        for _ in range(2):
            yield self._message("job_result", result(self._heard.get(timeout=30)["grading_job_id"]))
            yield PING

    def send(self, text):
        self._heard.put(json.loads(text))

    def close(self, code, reason):
        self.closings.append(reason)

    def hang_up(self):
        return Response()

    def _message(self, kind, args):
        return json.dumps({"type": kind, "args": args}).encode()


@pytest.mark.parametrize("took_effect", [False, True])
@pytest.mark.parametrize(("module", "name"), [(graders, "finish"), (attempts, "claim")])
def test_a_result_or_a_claim_that_meets_an_outage_costs_neither_it_nor_the_socket(
    v1, cluster, monkeypatch, module, name, took_effect
):
    run, grader, rule = v1.cs1.start(2), ScriptedGrader(), getattr(module, name)

    def interrupted(*arguments, **options):
        monkeypatch.setattr(module, name, rule)
        if took_effect:
            rule(*arguments, **options)
        raise AutoReconnect("the connection was lost")

    monkeypatch.setattr(module, name, interrupted)
    monkeypatch.setattr(sockets, "WebSocket", lambda *_, **__: grader)

    cluster.get("/api/v1/worker_ws/g", base_url="ws://localhost")

    assert (grader.closings, v1.cs1.status(run)["state"]) == ([], COMPLETE)


class VanishingGrader(ScriptedGrader):
    def receive(self):
        yield self._message("register", {"hostname": "rack"})
        assert self._heard.get(timeout=30) == {"success": True}
        assert "grading_job_id" in self._heard.get(timeout=30)


def test_a_socket_that_closes_during_an_outage_frees_its_id_and_its_job_afterwards(
    v1, cluster, store, monkeypatch
):
    v1.cs1.start(1)
    leave, outages = worker_lifecycle.leave, [AutoReconnect("no primary") for _ in range(2)]

    def interrupted(*arguments, **options):
        if outages:
            raise outages.pop()
        return leave(*arguments, **options)

    monkeypatch.setattr(worker_lifecycle, "leave", interrupted)
    monkeypatch.setattr(sockets, "WebSocket", lambda *_, **__: VanishingGrader())

    cluster.get("/api/v1/worker_ws/g", base_url="ws://localhost")

    assert not graders.get(store, "g")["alive"]
    assert store.jobs.distinct("state") == ["queued"]
