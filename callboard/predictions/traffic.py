"""One model's figures as people read them, with its versions side by side."""

from dataclasses import dataclass

from redis import Redis

from callboard.models.records import Model
from callboard.models.rollout.deploys import rollback_version
from callboard.predictions import stats


@dataclass(frozen=True)
class VersionTraffic:
    version: int
    requests: int
    errors: int
    latency: dict[str, float] | None


@dataclass(frozen=True)
class Traffic:
    counts: stats.Stats
    latency: dict[str, float] | None
    # Those in use, the one to go back to, and the newest if it was rejected.
    versions: list[VersionTraffic]


def of(redis: Redis, model: Model) -> Traffic:
    newest = model.versions[-1]
    others = (rollback_version(model), newest.rejected and newest.number)
    shown = sorted(model.serving_versions | {number for number in others if number})
    counts = stats.read_with_latencies(redis, model.id, shown)
    own = [(number, counts.by_version[number]) for number in shown]
    versions = [VersionTraffic(number, it.requests, it.errors, it.latency) for number, it in own]
    return Traffic(counts, counts.latency, versions)
