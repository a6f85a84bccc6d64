"""Brings a model's record up to the present: losses, deadlines, the next step, and its state.

Pure: it changes only the `Model` that it is given.
"""

from datetime import datetime, timedelta

from callboard.common.ids import random_id
from callboard.models.desired_state import DesiredState, RolloutPhase
from callboard.models.records import Model, ModelState, Replica, ReplicaState
from callboard.models.rollout import autoscaling, failures, watch
from callboard.models.rollout.placement import Host, Hosts
from callboard.models.rollout.planner import Step, plan
from callboard.protocol.replica_reports import REPORT_GRACE, STOP_GRACE, Fault

# Other models free memory without telling this one.
_LOOK_FOR_ROOM_EVERY = timedelta(seconds=2)
_VERSIONS_REMEMBERED = 20


def reconcile(model: Model, hosts: Hosts, now: datetime) -> Step:
    """Gives the step that it took."""
    _drop_lost(model, hosts, now)
    _enforce_deadlines(model, now)
    failures.judge_rollout(model, hosts, now)
    autoscaling.rescale(model, now)
    step = plan(model, hosts, now)
    _take(step, model, now)
    _settle(model, step, now)
    model.check_at = _next_check(model, step, now)
    return step


def begin_stop(replica: Replica, now: datetime) -> None:
    replica.state, replica.since, replica.moving = ReplicaState.STOPPING, now, False
    replica.deadline = now + STOP_GRACE + 5 * REPORT_GRACE


def _drop_lost(model: Model, hosts: Hosts, now: datetime) -> None:
    for replica in list(model.replicas):
        host = hosts.get(replica.worker)
        if host is None or host.incarnation != replica.incarnation:
            model.replicas.remove(replica)
            if replica.state is not ReplicaState.STOPPING:
                failures.record(model, replica, Fault.LOST, "the worker died or left", now)


def _enforce_deadlines(model: Model, now: datetime) -> None:
    if model.wanted:
        watch.keep_time(model, model.wanted, now)
    for version in model.versions:
        if version.expires_at and version.expires_at <= now:
            model.give_up_on(version, "its upload was abandoned", now)
    for replica in [r for r in model.replicas if r.deadline and r.deadline <= now]:
        if replica.state is ReplicaState.STOPPING:
            model.replicas.remove(replica)
        else:
            # A worker that is listening ends a hung load itself, a little earlier.
            failures.record(model, replica, Fault.HOST, "the worker did not report in time", now)
            begin_stop(replica, now)


def _take(step: Step, model: Model, now: datetime) -> None:
    model.target = step.target
    for replica in model.replicas:
        replica.moving = replica in step.move
    for replica in step.stop:
        begin_stop(replica, now)
    _start(model, step.version, step.start, now)
    if model.wanted and model.wanted.extra_version:
        _start(model, model.wanted.extra_version, step.start_extra, now)
    if (step.stop and model.deadline) or _begins_recovery(model, step):
        model.note_progress(now)


def _start(model: Model, version: int, hosts: list[Host], now: datetime) -> None:
    for host in hosts:
        assert model.wanted is not None
        replica = Replica(
            id=random_id(),
            worker=host.id,
            incarnation=host.incarnation,
            version=version,
            memory_bytes=model.version(version).memory_bytes,
            gpus=model.version(version).gpus,
            state=ReplicaState.STARTING,
            since=now,
            deadline=now + model.wanted.load_time,
        )
        model.replicas.append(replica)


def _begins_recovery(model: Model, step: Step) -> bool:
    """With nothing left serving, a restart is a deploy again. A retry of a failed load is not."""
    if model.deadline or model.ready_replicas or not model.live_replicas:
        return False
    was_serving = model.state in (ModelState.DEPLOYED, ModelState.PARTIALLY_DEPLOYED)
    only_losses = all(failure.fault is Fault.LOST for failure in model.failures)
    return was_serving or (only_losses and bool(step.start))


def _settle(model: Model, step: Step, now: datetime) -> None:
    wanted, before = model.wanted, model.state
    if wanted is None:
        model.state, model.reason = _idle_state(model)
    else:
        model.state, model.reason = _deploy_state(model, wanted, step, now)
        if not (wanted.canary or watch.holds_until(model, now)):
            _end_trial(model, wanted, now)
    if model.state is not ModelState.DEPLOYING:
        model.deadline = None
    if model.state is not before:
        cause = _how_many_ready(model, wanted) if wanted else "no replica is wanted"
        model.note(model.state, model.reason or cause, now)


def _how_many_ready(model: Model, wanted: DesiredState) -> str:
    count = sum(replica.version == wanted.main_version for replica in model.ready_replicas)
    return f"{count} of {model.target} replicas are ready"


def _idle_state(model: Model) -> tuple[ModelState, str | None]:
    if model.generation:
        return ModelState.UNDEPLOYED, None
    if any(version.file for version in model.versions):
        return ModelState.REGISTERED, None
    if any(version.expires_at for version in model.versions):
        return ModelState.REGISTERING, None
    return ModelState.DEPLOY_FAILED, model.versions[-1].error


def _deploy_state(
    model: Model, wanted: DesiredState, step: Step, now: datetime
) -> tuple[ModelState, str | None]:
    if wanted.phase is RolloutPhase.HALTED:
        return ModelState.DEPLOY_FAILED, wanted.error
    if not model.version(wanted.version).file:
        return ModelState.DEPLOYING, f"waiting for the files of version {wanted.version}"
    if watch.holds_until(model, now):
        return ModelState.DEPLOYING, f"waiting to see how version {wanted.version} answers"
    if _is_complete(model, wanted, step):
        return ModelState.DEPLOYED, None
    ready = model.ready_replicas
    in_transition = len(ready) < len(model.replicas)
    if in_transition and model.deadline and now < model.deadline:
        return ModelState.DEPLOYING, None
    reason = step.obstacle or failures.latest_reason(model) or "waiting for replicas"
    if wanted.canary and not _has_canaries(model, wanted):
        reason = f"the canary is not ready: {reason}"
    elif step.target:
        reason = f"{_how_many_ready(model, wanted)}: {reason}"
    if ready:
        return ModelState.PARTIALLY_DEPLOYED, reason
    return ModelState.DEPLOY_FAILED, reason


def _is_complete(model: Model, wanted: DesiredState, step: Step) -> bool:
    # Once a deploy has ended, replicas that come and go beside a full set don't change its state.
    counted = model.replicas if model.deadline else model.ready_replicas
    main = [replica for replica in counted if replica.version != wanted.extra_version]
    return (
        all(_serves(replica, wanted.main_version) for replica in main)
        and len(main) >= step.target
        and not step.obstacle
        and (not wanted.canary or _has_canaries(model, wanted))
    )


def _has_canaries(model: Model, wanted: DesiredState) -> bool:
    ready = sum(_serves(replica, wanted.version) for replica in model.replicas)
    return ready >= wanted.extra_count(model.target)


def _serves(replica: Replica, version: int) -> bool:
    return replica.state is ReplicaState.READY and replica.version == version and not replica.sick


def _end_trial(model: Model, wanted: DesiredState, now: datetime) -> None:
    """A version is accepted once it serves alone, with as many replicas as have a place."""
    main = [replica for replica in model.replicas if replica.version != wanted.extra_version]
    if wanted.phase is RolloutPhase.HALTED or not main:
        return
    if all(_serves(replica, wanted.version) for replica in main):
        wanted.phase = RolloutPhase.ACCEPTED
        watch.keep_time(model, wanted, now)
    if model.state is ModelState.DEPLOYED and model.last_deployed != wanted.version:
        earlier = model.deployed_versions[1 - _VERSIONS_REMEMBERED :]
        model.deployed_versions = [*earlier, wanted.version]


def _next_check(model: Model, step: Step, now: datetime) -> datetime | None:
    times = [model.deadline, watch.holds_until(model, now), autoscaling.next_check(model, now)]
    if model.wanted and model.wanted.watch:
        times.append(model.wanted.watch.ends_at)
    times += [version.expires_at for version in model.versions]
    times += [replica.deadline for replica in model.replicas]
    if step.obstacle:
        times += [failure.retry_at for failure in model.failures]
        pending = model.check_at and model.check_at > now
        times.append(model.check_at if pending else now + _LOOK_FOR_ROOM_EVERY)
    return min((time for time in times if time and time > now), default=None)
