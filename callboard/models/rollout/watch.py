"""Judges a new version by its answers, beside the last good one. Pure."""

from datetime import datetime, timedelta

from callboard.models.desired_state import DesiredState, RolloutPhase, Watch
from callboard.models.records import Model, ReplicaState
from callboard.protocol.replica_reports import Fault

_FAULTS_TO_FAIL = 5
_FAULT_SHARE_TO_FAIL = 0.05
_FAILURES_WITH_NO_OPINION = 20
_OVERRUNS_TO_FAIL = 2
_CRASHES_TO_FAIL = 2  # requests: one alone may be the input's fault
_ANSWERS_TO_GO_ON = 5
_WAIT_FOR_ANSWERS = timedelta(seconds=3)
_WAIT_FOR_OPINIONS = timedelta(seconds=15)  # once a recalled version has loaded
_IN_USE_FOR = timedelta(seconds=15)  # longer than a web process waits between reports


def verdict(model: Model, wanted: DesiredState) -> str | None:
    """Why the wanted version's answers condemn it, if they do."""
    if (watch := wanted.watch) is None:
        return None
    faults = sum(watch.faults.values())
    if faults >= _FAULTS_TO_FAIL and _is_faulty(watch) and not _is_one_replica(model, watch):
        return f"it gave errors for {faults} requests that another version answered: {watch.error}"
    if watch.answered:
        return None
    if watch.crashed >= _CRASHES_TO_FAIL:
        ends = [f.describe() for f in model.failures if f.version == wanted.version]
        return ": ".join([f"it crashed on {watch.crashed} requests and answered none", *ends[-1:]])
    has_opinions = model.second_opinions and model.fallback is not None
    if watch.failed >= _FAILURES_WITH_NO_OPINION and not has_opinions:
        return f"it gave errors for {watch.failed} requests and answered none: {watch.error}"
    overruns = [
        f for f in model.failures if (f.version, f.fault) == (wanted.version, Fault.REQUEST)
    ]
    if sum(failure.count for failure in overruns) >= _OVERRUNS_TO_FAIL:
        return f"it hung again and again, and answered nothing: {overruns[-1].describe()}"
    return None


def holds_until(model: Model, now: datetime) -> datetime | None:
    """A model in use goes on with its rollout only once the new version has had its say."""
    wanted = model.wanted
    if not (wanted and wanted.watch and model.deadline and model.called_at):
        return None
    watch = wanted.watch
    times = [r.since for r in model.ready_replicas if r.version == wanted.version]
    is_in_use = now - model.called_at < _IN_USE_FOR
    if not times or not is_in_use or wanted.phase is not RolloutPhase.ON_TRIAL:
        return None
    awaits_opinion = watch.recalled and not any(
        replica.version == watch.fallback for replica in model.ready_replicas
    )
    if watch.answered >= _ANSWERS_TO_GO_ON and not (_is_faulty(watch) or awaits_opinion):
        return None
    since = max(min(times), watch.doubted_at or min(times))
    until = min(since + _WAIT_FOR_ANSWERS, model.deadline)
    return until if until > now else None


def keep_time(model: Model, wanted: DesiredState, now: datetime) -> None:
    """The watch's time runs from the end of the rollout, and until a recalled version is heard."""
    if (watch := wanted.watch) is None:
        return
    if watch.ends_at is None:
        if wanted.phase is not RolloutPhase.ACCEPTED:
            return
        watch.ends_at = now + timedelta(seconds=watch.seconds)
    for replica in model.live_replicas if watch.recalled else ():
        if replica.version == watch.fallback:
            if replica.state is ReplicaState.STARTING:
                return
            watch.ends_at = max(watch.ends_at, replica.since + _WAIT_FOR_OPINIONS)
    if watch.ends_at <= now:
        wanted.watch = None


def _is_faulty(watch: Watch) -> bool:
    faults = sum(watch.faults.values())
    return faults > 0 and faults >= _FAULT_SHARE_TO_FAIL * (faults + watch.answered)


def _is_one_replica(model: Model, watch: Watch) -> bool:
    """Whether all the faults are one replica's, while another of its version answers well."""
    suspects = [r for r in model.replicas if r.id in watch.faults]
    if len(watch.faults) != 1 or not suspects:
        return False
    (suspect,) = suspects
    return any(
        replica is not suspect and replica.version == suspect.version and replica.has_answered
        for replica in model.ready_replicas
    )
