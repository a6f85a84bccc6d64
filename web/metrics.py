"""`/metrics`. Every figure is read from MongoDB or Redis, so any web process gives the same."""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

from flask import Blueprint, Response
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString
from redis import RedisError

from callboard.fleet import conditions, workers
from callboard.jobs import waits
from callboard.models import catalog
from callboard.models.records import Model, ModelState
from callboard.predictions import stats
from callboard.protocol.scopes import Scope
from callboard.status import readings, totals
from web.auth import caller
from web.context import now, services, store

blueprint = Blueprint("metrics", __name__)


@blueprint.get("/metrics")
def metrics() -> Response:
    caller().require(Scope.METRICS)
    return Response(generate_latest(_Everything()), content_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Everything(Collector):
    def collect(self) -> Iterator[Metric]:
        models = catalog.matching(store(), {})
        yield from _workers()
        yield from _jobs()
        yield from _models(models)
        try:
            services().dispatcher.redis.ping()
            counts = stats.read(services().dispatcher.redis, [model.id for model in models])
        except RedisError:
            counts = None
        yield _gauge("redis_up", "Whether Redis answers.", counts is not None)
        if counts:
            yield from _predictions({model.name: counts[model.id] for model in models})


def _workers() -> Iterator[Metric]:
    yield _gauges(
        "workers", "Workers by status, dead ones too.", "status", conditions.count(store())
    )
    flagged = store().workers.count_documents({"alive": True, **workers.FLAGGED})
    yield _gauge("workers_flagged", "Live workers that fail nearly all that others pass.", flagged)


def _jobs() -> Iterator[Metric]:
    last = readings.kept(store())
    reading = readings.current(store(), last, now=now())
    courses = dict.fromkeys(store().courses.distinct("_id"), 0)
    stranded = waits.count_stranded(store())
    yield _gauge("slots", "Slots of the active workers.", reading.slots)
    have = {each["pool"]: each["slots"] for each in reading.demand}
    wanted = {each["pool"]: each["wanted"] for each in reading.demand}
    yield _gauges("pool_slots", "Slots of a pool's active workers.", "pool", have)
    about = "Slots that a pool needs to start every waiting job within the target wait."
    yield _gauges("slots_wanted", about, "pool", wanted)
    yield _gauges("jobs_queued", "Jobs that wait.", "course", courses | reading.queued)
    yield _gauges("jobs_running", "Jobs that run.", "course", courses | reading.running)
    yield _gauge("jobs_stranded", "Waiting jobs that no active worker can run.", stranded)
    if reading.expected_wait is not None:
        about = "Time until the last job in the queue starts. Absent while unknown."
        yield _gauge("expected_wait_seconds", about, reading.expected_wait)
    swept = last.at.timestamp() if last else 0
    about = "When control last counted the queue, or 0 if it never has."
    yield _gauge("last_sweep_timestamp_seconds", about, swept)

    about = "Jobs that have ended. Up to two heartbeat intervals behind."
    finished = CounterMetricFamily("callboard_jobs_finished", about, labels=["status"])
    for status, count in totals.finished(store()).items():
        finished.add_metric([status.value], count)
    yield finished


def _models(models: list[Model]) -> Iterator[Metric]:
    states = GaugeMetricFamily(
        "callboard_model_state", "1 for the model's state, else 0.", labels=["model", "state"]
    )
    for model in models:
        for state in ModelState:
            states.add_metric([model.name, state.value], model.state is state)
    yield states
    ready = {model.name: len(model.ready_replicas) for model in models}
    wanted = {model.name: model.target for model in models}
    yield _gauges("model_replicas_ready", "Replicas that serve.", "model", ready)
    yield _gauges("model_replicas_wanted", "Replicas that should serve.", "model", wanted)


def _predictions(by_model: Mapping[str, stats.Stats]) -> Iterator[Metric]:
    requests = CounterMetricFamily(
        "callboard_predictions",
        "Requests, by `ok` or an error's code. Absent while Redis is down; reset if it is emptied.",
        labels=["model", "outcome"],
    )
    latency = HistogramMetricFamily(
        "callboard_prediction_seconds", "Time from the queue to the answer.", labels=["model"]
    )
    for name, counts in by_model.items():
        for outcome, count in sorted(counts.outcomes.items()):
            requests.add_metric([name, outcome], count)
        bounds = map(floatToGoString, stats.BUCKETS)
        buckets = list(zip(bounds, accumulate(counts.buckets), strict=True))
        latency.add_metric([name], buckets, counts.seconds)
    yield from (requests, latency)


def _gauge(name: str, about: str, value: float) -> Metric:
    return GaugeMetricFamily(f"callboard_{name}", about, value)


def _gauges(name: str, about: str, label: str, values: Mapping[Any, int]) -> Metric:
    family = GaugeMetricFamily(f"callboard_{name}", about, labels=[label])
    for key, value in values.items():
        family.add_metric([str(key)], value)
    return family
