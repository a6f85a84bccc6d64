"""10,000 simulated workers at the default interval, some of them grading a run."""

import heapq
import http.client
import json
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import timedelta
from typing import Any

import psutil

from benchmarks import _graders
from benchmarks.harness import Figure, interleaved, timed
from callboard.common.clock import utcnow
from callboard.common.errors import StaleIncarnation
from callboard.local.system import System, throwaway
from callboard.settings import Settings, variable
from callboard.settings.sweep_schedule import Pace
from callboard.store import Store
from callboard.upkeep.sweeps import SWEEPS

_WORKERS = int(os.environ.get("BENCHMARK_WORKERS", 10_000))
_FEW_WORKERS = 30
_WEB_PROCESSES = 2
_INTERVAL = Settings.heartbeat_interval
_JOINING_SECONDS = 4 * _INTERVAL
_WHOLE_SECONDS = 6 * _INTERVAL  # for which the fleet then runs at its full size
# Real workers never wait for one another, and heartbeats that overlap cost the server less.
_THREADS = 256
_GRADING_ONE_IN = 100  # of the workers claim and report a job with each heartbeat
_SILENT = "silent"
_OFFER = {"hostname": "simulated", "slots": 1, "abilities": ["bubblewrap"]}
_CONFIG = {"student_pipeline": [{"image": "host", "entrypoint": ["true"]}]}


def measure() -> Iterator[Figure]:
    with throwaway() as small, closing(_store(small)) as few:
        _start_run(small)
        with throwaway() as large, closing(_store(large)) as many:
            _widen_web(large)
            _start_run(large)
            _register(large, [_SILENT])
            yield from _simulate(large)
            departed = set(many.workers.distinct("_id", {"departure": {"$ne": None}}))
            # Nobody expires while the sweeps are stuck or web is too busy to stamp.
            assert _SILENT in departed, "a worker that never spoke again was not expired"
            # Their heartbeats have ended, and the ticks are to be timed with nobody to expire.
            later = {"$set": {"expires_at": utcnow() + timedelta(hours=1)}}
            many.workers.update_many({"alive": True}, later)
            graded = many.jobs.count_documents({"state": "finished"})
            _register(small, [f"w{number}" for number in range(_FEW_WORKERS)])
            trials = {"many": timed(_tick(many)), "few": timed(_tick(few))}
            medians = interleaved(trials, repeats=15)
    name = f"falsely expired, of {_WORKERS:,} workers on {_WEB_PROCESSES} web processes"
    yield Figure(name, len(departed) - 1, "workers", at_most=0)
    yield Figure("graded meanwhile", graded, "jobs")
    name = f"one tick's sweeps with {_WORKERS:,} workers"
    yield Figure(name, medians["many"], "ms", medians["few"], f"with {_FEW_WORKERS}", at_most=2)


def _store(system: System) -> Store:
    return Store.connect(Settings(mongodb_url=system.env[variable("mongodb_url")]))


def _widen_web(system: System) -> None:
    web = system.roles["web"]
    web.stop()
    web.argv += ["--processes", str(_WEB_PROCESSES)]
    web.start()
    system.wait_for_api(web)


def _start_run(system: System) -> None:
    system.client.courses.create("bench")
    system.client.assignments.put("bench", "hw", _CONFIG)
    system.client.runs.submit("bench", "hw", [{}] * 5000)


def _register(system: System, names: list[str]) -> None:
    with closing(_Workers(system)) as workers:
        for name in names:
            workers.call(f"workers/{name}/register", _OFFER)


def _tick(store: Store) -> Callable[[], object]:
    return lambda: [sweep(store, now=utcnow()) for sweep in SWEEPS[Pace.TICK]]


def _simulate(system: System) -> Iterator[Figure]:
    """Workers join one after another. Where the machine can't keep up, heartbeats come late."""
    started = time.monotonic()
    groups = [_Workers(system) for _ in range(_THREADS)]
    with ThreadPoolExecutor(_THREADS) as pool:
        running = [pool.submit(group.run, first, started) for first, group in enumerate(groups)]
        time.sleep(_JOINING_SECONDS + _INTERVAL)
        since, cpu_before = time.monotonic(), _web_cpu_seconds(system)
        for each in running:
            each.result()
    cpu, seconds = _web_cpu_seconds(system) - cpu_before, time.monotonic() - since
    rate = sum(at >= since for group in groups for at in group.answered) / seconds
    due = _WORKERS / _INTERVAL
    yield Figure("heartbeats answered", rate, "a second", due, "those due")
    yield Figure("the longest silence", max(group.longest_silence for group in groups), "s")
    yield Figure("web's need, for all that are due", cpu / seconds * due / rate, "cores")


def _web_cpu_seconds(system: System) -> float:
    processes = psutil.Process(system.roles["web"].pid).children()
    return sum(sum(process.cpu_times()[:2]) for process in processes)


class _Workers:
    """Many on one plain connection, which leaves more of the cores to Callboard."""

    def __init__(self, system: System) -> None:
        self._connection = _graders.connect(system.url)
        self._headers = {
            "Authorization": f"Bearer {system.env[variable('cluster_token')]}",
            "Content-Type": "application/json",
        }
        self.answered: list[float] = []
        self.longest_silence = 0.0

    def close(self) -> None:
        self._connection.close()

    def call(self, path: str, body: dict[str, Any]) -> Any:
        payload = json.dumps(body).encode()
        self._connection.request("POST", f"/api/v2/{path}", payload, self._headers)
        reply = self._connection.getresponse()
        said = reply.read()
        if reply.status == StaleIncarnation.status:
            raise StaleIncarnation
        assert reply.status < http.client.MULTIPLE_CHOICES, (path, reply.status, said)
        return said and json.loads(said)

    def run(self, first: int, started: float) -> None:
        numbers = range(first, _WORKERS, _THREADS)
        turns = [(started + _JOINING_SECONDS * number / _WORKERS, number) for number in numbers]
        signed: dict[int, dict[str, str]] = {}
        with closing(self):
            while time.monotonic() < started + _JOINING_SECONDS + _WHOLE_SECONDS:
                due, number = turns[0]
                time.sleep(max(0, due - time.monotonic()))
                heapq.heapreplace(turns, (time.monotonic() + _INTERVAL, number))
                if number in signed:
                    self._beat(number, signed[number], last_at=due - _INTERVAL)
                else:
                    welcome = self.call(f"workers/w{number}/register", _OFFER)
                    signed[number] = {"incarnation": welcome["incarnation"]}
        assert len(signed) == len(numbers), "not every worker got to join"

    def _beat(self, number: int, signed: dict[str, str], last_at: float) -> None:
        with suppress(StaleIncarnation):  # counted afterwards, from the record
            self.call(f"workers/w{number}/heartbeat", signed)
            self.answered.append(time.monotonic())
            self.longest_silence = max(self.longest_silence, self.answered[-1] - last_at)
            if number % _GRADING_ONE_IN == 0:
                job = self.call(f"workers/w{number}/claim", signed)["job"]
                report = {"lease": job["lease"], "status": "graded", "success": True}
                self.call(f"jobs/{job['id']}/report", report)
