"""What a deploy asks for: a version, where its replicas go, and how fast they are replaced."""

import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum

from callboard.common.errors import Invalid
from callboard.common.text import quoted
from callboard.protocol.replica_reports import REPORT_GRACE

DEFAULT_TIMEOUT_SECONDS = 300.0
DEFAULT_WATCH_SECONDS = 180.0
_AMOUNT = re.compile(r"[0-9]{1,6}|([0-9]{1,2}|100)%")


@dataclass(frozen=True)
class Autoscaling:
    max_replicas: int
    min_replicas: int = 1
    requests_per_replica: int = 2  # waiting and running
    scale_down_after: int | float = 60  # seconds

    def __post_init__(self) -> None:
        if self.min_replicas > self.max_replicas:
            raise Invalid("min_replicas can't be above max_replicas")

    @property
    def delay(self) -> timedelta:
        return timedelta(seconds=self.scale_down_after)

    def within_bounds(self, count: int) -> int:
        return min(max(count, self.min_replicas), self.max_replicas)


@dataclass(frozen=True)
class Placement:
    replicas: int | None = None  # spread over the workers; `None` is one on each
    workers: list[str] = field(default_factory=list)  # none named: any
    labels: list[str] = field(default_factory=list)  # as `K=V`
    excluded: list[str] = field(default_factory=list)  # undeployed from
    autoscaling: Autoscaling | None = None  # it then sets `replicas`

    def describe(self) -> str:
        count = "one on each of" if self.replicas is None else f"{self.replicas} spread over"
        if rule := self.autoscaling:
            count = f"{rule.min_replicas} to {rule.max_replicas} spread over"
        where = ", ".join(self.workers) or "all workers"
        if self.replicas is None and not self.autoscaling and not self.workers:
            count, where = "one on", "every worker"
        labels = f" with {', '.join(self.labels)}" if self.labels else ""
        but = f" but {', '.join(self.excluded)}" if self.excluded else ""
        return f"{count} {where}{labels}{but}"


@dataclass(frozen=True)
class RolloutPace:
    """Each is a count, or a percentage of the target such as `25%`."""

    max_unavailable: str | None = None  # replicas below the target during an update
    max_surge: str | None = None  # replicas above it

    def __post_init__(self) -> None:
        amounts = vars(self)
        for name, amount in amounts.items():
            if amount is not None and not _AMOUNT.fullmatch(amount):
                raise Invalid(f"{name} must be a count or 0% to 100%, not {quoted(amount)}")
        if all(map(_is_zero, amounts.values())):
            raise Invalid("max_unavailable and max_surge can't both be 0: nothing could change")

    def bounds(self, target: int) -> tuple[int, int]:
        """How many replicas may be unavailable, and how many may be extra."""
        if self.max_surge is None and _is_zero(self.max_unavailable):
            return 0, 1  # only an extra one lets an update go on with none unavailable
        surge = _count(self.max_surge or "0", target, round_up=True)
        if self.max_unavailable is None:
            return (0 if surge else max(1, target // 5)), surge
        unavailable = _count(self.max_unavailable, target, round_up=False)
        return (unavailable if unavailable or surge else 1), surge


def _is_zero(amount: str | None) -> bool:
    return amount is not None and not int(amount.rstrip("%"))


def _count(amount: str, target: int, *, round_up: bool) -> int:
    if not amount.endswith("%"):
        return int(amount)
    return (int(amount[:-1]) * target + (99 if round_up else 0)) // 100


class RolloutPhase(StrEnum):
    ON_TRIAL = "on_trial"  # being rolled out: its failures can halt it
    ACCEPTED = "accepted"  # its failures are healed
    HALTED = "halted"  # none of it is started until the next deploy


@dataclass(frozen=True)
class Canary:
    percent: int  # of the requests that name no version
    stable: int  # the version that takes the rest


@dataclass
class Watch:
    """How the wanted version has answered since it was deployed over a good one."""

    fallback: int  # the good version, which gives second opinions
    seconds: int | float = DEFAULT_WATCH_SECONDS  # how long it lasts after the rollout
    ends_at: datetime | None = None  # set when the rollout ends
    answered: int = 0
    failed: int = 0
    crashed: int = 0  # requests that its replicas died on, and never answered
    # By replica, the failed requests that `fallback` answered.
    faults: dict[str, int] = field(default_factory=dict)
    error: str | None = None  # the latest
    doubted_at: datetime | None = None  # when a request last failed
    recalled: bool = False  # an opinion was needed with no replica of `fallback` left


@dataclass
class DesiredState:
    """What the last deploy, scale or rollback asked for, and how its rollout stands."""

    version: int  # its number
    placement: Placement = field(default_factory=Placement)
    pace: RolloutPace = field(default_factory=RolloutPace)
    timeout: int | float = DEFAULT_TIMEOUT_SECONDS  # seconds for one replica to load, as given
    rollback: bool = True  # to the last deployed version, if this one fails its trial
    phase: RolloutPhase = RolloutPhase.ON_TRIAL
    # Replicas of the last deployed version to keep up while this one can't be started.
    stand_ins: int = 0
    error: str | None = None  # why the version that was asked for was given up
    canary: Canary | None = None  # `version` then runs beside the stable one, until promoted
    watch: Watch | None = None

    @property
    def main_version(self) -> int:
        """The one that fills the placement."""
        return self.canary.stable if self.canary else self.version

    @property
    def extra_version(self) -> int | None:
        """The one that runs beside it: a canary, or a good version for second opinions."""
        if self.canary:
            return self.version
        return self.watch.fallback if self.watch and self.watch.recalled else None

    def extra_count(self, target: int) -> int:
        percent = self.canary.percent if self.canary else 0
        return max(1, _count(f"{percent}%", target, round_up=True))

    @property
    def load_time(self) -> timedelta:
        """How long the API waits to hear that a replica has loaded."""
        return timedelta(seconds=self.timeout) + REPORT_GRACE
