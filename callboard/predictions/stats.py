"""Counts and latencies of predictions, for the dashboard, the metrics and the profile.

Each web process gathers its own in memory and adds them to Redis in the background. They are no
record: they start again from zero when Redis comes back empty, or after an idle week.
"""

import json
import math
import time
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from redis import Redis

from callboard.protocol.prediction_wire import OK

BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, math.inf)
RECENT = 200
_KEPT_SECONDS = 7 * 24 * 3600
_UNREADABLE = (ValueError, TypeError, LookupError, OverflowError, RecursionError)


class Sample(NamedTuple):
    """One request."""

    outcome: str  # `ok`, or an error's code
    worker: str  # empty if no replica answered
    seconds: float  # from the queue to the answer
    model_seconds: float  # its share of its batch
    version: int = 0  # the one that it went to first, if that is known
    rescued: bool = False  # it failed there, and a second opinion answered it


@dataclass
class VersionStats:
    """The requests that went to one version first."""

    requests: int = 0
    errors: int = 0  # also those that a second opinion hid from the caller
    recent: list[float] = field(default_factory=list)  # the seconds that its latest answers took

    @property
    def latency(self) -> dict[str, float] | None:
        return summary(self.recent) if self.recent else None


@dataclass
class Stats:
    """One model's. `buckets` counts each request once, under the least of `BUCKETS` it fits."""

    outcomes: Counter[str] = field(default_factory=Counter)
    by_worker: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    buckets: list[int] = field(default_factory=lambda: [0] * len(BUCKETS))
    seconds: float = 0.0  # the sum of all latencies
    recent: list[Sample] = field(default_factory=list)  # the latest answered, oldest first
    by_version: dict[int, VersionStats] = field(default_factory=lambda: defaultdict(VersionStats))
    rescued: int = 0
    since: datetime | None = None  # when counting began

    @property
    def latency(self) -> dict[str, float] | None:
        return summary([sample.seconds for sample in self.recent]) if self.recent else None

    @property
    def requests(self) -> int:
        return self.outcomes.total()

    @property
    def errors(self) -> int:
        return self.requests - self.outcomes[OK]


class Recorder:
    def __init__(self) -> None:
        self._unsent: deque[tuple[str, Sample]] = deque()

    def record(self, model_id: str, sample: Sample) -> None:
        self._unsent.append((model_id, sample))

    def flush(self, redis: Redis) -> None:
        by_model = defaultdict(list)
        for _ in range(len(self._unsent)):
            model_id, sample = self._unsent.popleft()
            by_model[model_id].append(sample)
        pipeline = redis.pipeline(transaction=False)
        for model_id, samples in by_model.items():
            counts, recent = _keys(model_id)
            tally = Counter(f"outcome {s.outcome} {s.worker}" for s in samples)
            tally.update(f"bucket {bisect_left(BUCKETS, s.seconds)}" for s in samples)
            tally.update("rescued" for sample in samples if sample.rescued)
            tally.update(
                f"version {s.version} {'error' if s.rescued or s.outcome != OK else OK}"
                for s in samples
                if s.version
            )
            pipeline.hsetnx(counts, "since", repr(time.time()))
            for name, count in tally.items():
                pipeline.hincrby(counts, name, count)
            pipeline.hincrbyfloat(counts, "seconds", sum(sample.seconds for sample in samples))
            pipeline.expire(counts, _KEPT_SECONDS)
            answered = [sample for sample in samples if sample.worker]
            _keep_latest(pipeline, recent, answered)
            for version in {sample.version for sample in answered}:
                own = [s for s in answered if s.version == version and not s.rescued]
                _keep_latest(pipeline, f"{recent}.v{version}", own)
        pipeline.execute()


def _keep_latest(pipeline: Redis, key: str, samples: list[Sample]) -> None:
    if samples:
        pipeline.rpush(key, *map(json.dumps, samples[-RECENT:]))
        pipeline.ltrim(key, -RECENT, -1)
        pipeline.expire(key, _KEPT_SECONDS)


def read(redis: Redis, model_ids: Sequence[str]) -> dict[str, Stats]:
    """Every web process's together, in one round trip. They lag by under a second."""
    pipeline = redis.pipeline(transaction=False)
    for counts, recent in map(_keys, model_ids):
        pipeline.hgetall(counts)
        pipeline.lrange(recent, 0, -1)
    replies = iter(pipeline.execute())
    return {model_id: _stats(next(replies), next(replies)) for model_id in model_ids}


def read_with_latencies(redis: Redis, model_id: str, versions: Collection[int]) -> Stats:
    """One model's, with the latest latencies of these versions."""
    stats, (_, recent) = read(redis, [model_id])[model_id], _keys(model_id)
    pipeline = redis.pipeline(transaction=False)
    for version in versions:
        pipeline.lrange(f"{recent}.v{version}", 0, -1)
    for version, entries in zip(versions, pipeline.execute(), strict=True):
        stats.by_version[version].recent = [sample.seconds for sample in _samples(entries)]
    return stats


def summary(values: Sequence[float]) -> dict[str, float]:
    """`count`, `min`, `max`, `average`, `p50`, `p90` and `p99` of at least one value."""
    ordered, count = sorted(values), len(values)
    ranks = {f"p{rank}": ordered[math.ceil(count * rank / 100) - 1] for rank in (50, 90, 99)}
    ends = {"min": ordered[0], "max": ordered[-1]}
    return {"count": count, **ends, "average": sum(ordered) / count, **ranks}


def _keys(model_id: str) -> tuple[str, str]:
    return f"predict.{model_id}.counts", f"predict.{model_id}.recent"


def _stats(counts: dict[bytes, bytes], recent: list[bytes]) -> Stats:
    """Workers can write to these keys, so what no web process wrote is passed over."""
    stats = Stats(recent=_samples(recent))
    for name, value in counts.items():
        with suppress(*_UNREADABLE):
            _add_count(stats, name.decode(), _amount(value))
    return stats


def _samples(entries: list[bytes]) -> list[Sample]:
    samples = []
    for entry in entries:
        with suppress(*_UNREADABLE):
            outcome, worker, seconds, model_seconds = json.loads(entry)[:4]
            times = _amount(seconds), _amount(model_seconds)
            samples.append(Sample(str(outcome), str(worker), *times))
    return samples


def _add_count(stats: Stats, name: str, amount: float) -> None:
    match name.split(" ", 2):
        case ["outcome", outcome, worker]:
            stats.outcomes[outcome] += int(amount)
            stats.by_worker[worker][outcome] += int(amount)
        case ["bucket", index]:
            stats.buckets[int(index)] = int(amount)
        case ["seconds"]:
            stats.seconds = amount
        case ["version", number, outcome]:
            stats.by_version[int(number)].requests += int(amount)
            stats.by_version[int(number)].errors += int(amount) * (outcome != OK)
        case ["rescued"]:
            stats.rescued = int(amount)
        case ["since"]:
            stats.since = datetime.fromtimestamp(int(amount), UTC)


def _amount(value: float | bytes) -> float:
    if not 0 <= (amount := float(value)) < 2**53:
        raise ValueError(f"{amount} is no count or time")
    return amount
