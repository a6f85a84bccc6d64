"""3,000 simulated workers at the default interval, some of them grading a run."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from benchmarks.harness import Figure, interleaved, timed
from callboard.client.transport import Transport
from callboard.common.clock import utcnow
from callboard.common.errors import StaleIncarnation
from callboard.local.system import System, throwaway
from callboard.settings import Settings, variable
from callboard.settings.sweep_schedule import Pace
from callboard.store import Store
from callboard.upkeep.sweeps import SWEEPS

_WORKERS = 3000
_FEW_WORKERS = 30
_INTERVALS = 6
_THREADS = 12
_GRADING_ONE_IN = 30  # of the workers claim and report a job with each heartbeat
_SILENT = "silent"
_OFFER = {"hostname": "simulated", "slots": 1, "abilities": ["bubblewrap"]}
_CONFIG = {"student_pipeline": [{"image": "host", "entrypoint": ["true"]}]}


def measure() -> Iterator[Figure]:
    with throwaway() as large, closing(_store(large)) as many:
        with closing(_api(large)) as api:
            api.call("POST", f"/workers/{_SILENT}/register", _OFFER)
        _simulate(large, _WORKERS, _INTERVALS)
        departed = set(many.workers.distinct("_id", {"departure": {"$ne": None}}))
        # Nobody expires while the sweeps are stuck or web is too busy to stamp.
        assert _SILENT in departed, "a worker that never spoke again was not expired"
        expired = len(departed) - 1
        graded = many.jobs.count_documents({"state": "finished"})
        with throwaway() as small, closing(_store(small)) as few:
            _simulate(small, _FEW_WORKERS, intervals=1, pause=False)
            trials = {"many": timed(_tick(many)), "few": timed(_tick(few))}
            medians = interleaved(trials, repeats=30)
        assert many.workers.count_documents({"alive": True}) == _WORKERS - expired, "measured late"
    yield Figure(f"falsely expired, of {_WORKERS:,} workers", expired, "workers", at_most=0)
    yield Figure("graded meanwhile", graded, "jobs")
    name = f"one tick's sweeps with {_WORKERS:,} workers"
    yield Figure(name, medians["many"], "ms", medians["few"], f"with {_FEW_WORKERS}", at_most=2)


def _store(system: System) -> Store:
    return Store.connect(Settings(mongodb_url=system.env[variable("mongodb_url")]))


def _api(system: System) -> Transport:
    return Transport(system.url, system.env[variable("cluster_token")])


def _tick(store: Store) -> Callable[[], object]:
    return lambda: [sweep(store, now=utcnow()) for sweep in SWEEPS[Pace.TICK]]


def _simulate(system: System, workers: int, intervals: int, *, pause: bool = True) -> None:
    """Workers register, and then beat, spread evenly over each interval."""
    system.client.courses.create("bench")
    system.client.assignments.put("bench", "hw", _CONFIG)
    system.client.runs.submit("bench", "hw", [{}] * 5000)
    api = _api(system)
    interval, started = Settings.heartbeat_interval, time.monotonic()

    def keep_alive(first: int) -> None:
        signed = {}
        for turn in range(intervals):
            for number in range(first, workers, _THREADS):
                due = started + interval * (turn + number / workers)
                time.sleep(max(0, due - time.monotonic()) if pause else 0)
                if turn:
                    _beat(api, number, signed[number])
                else:
                    welcome = api.call("POST", f"/workers/w{number}/register", _OFFER)
                    signed[number] = {"incarnation": welcome["incarnation"]}

    with closing(api), ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(keep_alive, range(_THREADS)))


def _beat(api: Transport, number: int, signed: dict[str, str]) -> None:
    with suppress(StaleIncarnation):  # counted afterwards, from the record
        api.call("POST", f"/workers/w{number}/heartbeat", signed)
        if number % _GRADING_ONE_IN == 0:
            job = api.call("POST", f"/workers/w{number}/claim", signed)["job"]
            report = {"lease": job["lease"], "status": "graded", "success": True}
            api.call("POST", f"/jobs/{job['id']}/report", report)
