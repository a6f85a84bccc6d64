"""Failed replicas: their back-off, and when they halt a rollout. Pure."""

from datetime import datetime, timedelta

from callboard.models.desired_state import DesiredState, RolloutPhase
from callboard.models.records import Failure, Model, Replica, ReplicaState
from callboard.models.rollout import watch
from callboard.models.rollout.placement import Hosts
from callboard.protocol.replica_reports import Fault

_LONGEST_BACK_OFF_SECONDS = 60
_STEADY = timedelta(seconds=60)  # ready for this long, a replica's failure is a first one again
_FAILURES_KEPT = 100
_TRIES_ON_ONE_WORKER = 3


def record(model: Model, replica: Replica, fault: Fault, reason: str, now: datetime) -> None:
    """Remember why `replica` failed. The caller removes or stops it."""
    was_ready = replica.state is ReplicaState.READY
    last = next((f for f in model.failures if _is_about(f, replica)), None)
    is_repeat = last and last.fault is fault and not (was_ready and now - replica.since > _STEADY)
    count = last.count + 1 if last and is_repeat else 1
    retry_at = now + back_off(count - was_ready)
    failure = Failure(
        replica.id, replica.worker, replica.version, fault, reason, now, count, retry_at
    )
    others = [other for other in model.failures if other is not last]
    model.failures = [*others[1 - _FAILURES_KEPT :], failure]
    if count <= _TRIES_ON_ONE_WORKER:  # a crash loop must not push all else out of the history
        model.note("replica_failed", failure.describe(), now, replica.version)
    if model.deadline and count == 1 and fault is not Fault.HOST and len(model.failures) <= 2:
        model.note_progress(now)  # a second worker gets its full time


def back_off(failures_in_a_row: int) -> timedelta:
    """0, 1, 2, 4, ... 60 seconds. A replica that had been ready counts one less."""
    seconds = 2 ** min(failures_in_a_row, 10) // 2
    return timedelta(seconds=min(seconds, _LONGEST_BACK_OFF_SECONDS))


def is_troubled(model: Model, replica: Replica) -> bool:
    """Whether it has failed, or is one more in a row of failures. Such is no progress."""
    return any(
        failure.replica == replica.id or (_is_about(failure, replica) and failure.count > 1)
        for failure in model.failures
    )


def latest_reason(model: Model) -> str | None:
    return model.failures[-1].describe() if model.failures else None


def judge_rollout(model: Model, hosts: Hosts, now: datetime) -> None:
    """Halt a version that has failed its trial, and go back to the last good one."""
    wanted = model.wanted
    if wanted is None:
        return
    if error := watch.verdict(model, wanted):
        for replica in model.live_replicas:
            replica.sick |= replica.version == wanted.version
        _give_up(model, wanted, error, now)
    elif wanted.phase is RolloutPhase.ON_TRIAL and (error := _verdict(model, wanted, hosts)):
        _give_up(model, wanted, error, now)


def _give_up(model: Model, wanted: DesiredState, error: str, now: datetime) -> None:
    wanted.error = f"version {wanted.version} failed: {error}"
    if wanted.watch or model.last_deployed != wanted.version:
        model.version(wanted.version).rejected = error
        model.deployed_versions = [n for n in model.deployed_versions if n != wanted.version]
    good = wanted.canary.stable if wanted.canary else model.last_good
    wanted.canary = wanted.watch = None
    if wanted.rollback and good is not None and good != wanted.version:
        # Accepted at once, so that it is healed and never rolled back in its turn.
        wanted.version, wanted.phase = good, RolloutPhase.ACCEPTED
        model.generation += 1
        model.note_progress(now)
        model.note("rolled_back", wanted.error, now)
    else:
        wanted.phase = RolloutPhase.HALTED
        wanted.stand_ins = sum(replica.version == good for replica in model.live_replicas)
        model.note("halted", wanted.error, now)


def _verdict(model: Model, wanted: DesiredState, hosts: Hosts) -> str | None:
    version = model.version(wanted.version)
    if version.error:
        return version.error
    own = [f for f in model.failures if f.version == version.number and f.fault is Fault.VERSION]
    if len(own) != 1:
        return own[-1].describe() if own else None
    (failure,) = own
    has_second_chance = any(
        replica.version == version.number and replica.worker != failure.worker
        for replica in model.live_replicas
    ) or (
        # A worker that could try it, but is full, is not waited for without end.
        failure.count < _TRIES_ON_ONE_WORKER
        and any(
            host.id != failure.worker
            and host.takes_new(wanted.placement)
            and host.memory_bytes >= version.memory_bytes
            and host.gpus - host.gpus_taken >= version.gpus
            and host.abilities >= version.needs
            for host in hosts.values()
        )
    )
    return None if has_second_chance else failure.describe()


def _is_about(failure: Failure, replica: Replica) -> bool:
    return (failure.worker, failure.version) == (replica.worker, replica.version)
