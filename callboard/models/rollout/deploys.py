"""Deploy, scale, promote, roll back. Each stores what is wanted; `finalize` does the rest."""

from dataclasses import replace
from datetime import datetime

from callboard.common.errors import Conflict, Invalid, NotFound
from callboard.common.messages import Outcome
from callboard.common.text import quoted
from callboard.models.desired_state import (
    DEFAULT_TIMEOUT_SECONDS,
    DEFAULT_WATCH_SECONDS,
    Canary,
    DesiredState,
    Placement,
    RolloutPace,
    RolloutPhase,
    Watch,
)
from callboard.models.records import Model, Version
from callboard.models.rollout.confirming import UNCONFIRMED, Confirmed
from callboard.models.rollout.finalize import change
from callboard.protocol.worker_states import Kind
from callboard.store import Store


def deploy(
    store: Store,
    model_id: str,
    *,
    version: int | None = None,
    placement: Placement | None = None,
    pace: RolloutPace | None = None,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    rollback: bool = True,
    canary: int | None = None,
    watch: float = DEFAULT_WATCH_SECONDS,
    second_opinions: bool | None = None,
    now: datetime,
) -> Outcome[Model]:
    """By default the newest version. One whose files are still arriving is waited for.

    Without a `placement`, a model that is deployed keeps its own. `canary` is a percentage.
    """
    if canary and not rollback:
        raise Invalid("a canary that fails is always rolled back, so rollback can't be off")
    if placement:
        check_workers(store, placement.workers)

    def edit(model: Model) -> None:
        chosen = _deployable(model, version)
        where = placement or (model.wanted.placement if model.wanted else Placement())
        wanted = DesiredState(chosen.number, where, pace or RolloutPace(), timeout, rollback)
        begin_rollout(model, wanted, canary=canary, watch=watch, now=now)
        if second_opinions is not None:
            model.second_opinions = second_opinions
        share = f"a canary of {canary}%, beside " if canary else ""
        model.note("deploy", f"asked for {share}{where.describe()}", now)

    return change(store, model_id, edit, now=now)


def begin_rollout(
    model: Model, wanted: DesiredState, *, canary: int | None, watch: float, now: datetime
) -> None:
    """As `set_desired`, and the version's answers are watched if it takes over from a good one."""
    fallback = model.last_good
    if model.wanted and model.wanted.watch and model.wanted.version == wanted.version:
        fallback = model.wanted.watch.fallback  # a repeated deploy does not end the watch
    if canary:
        wanted.canary = Canary(canary, fallback := _stable_version(model, wanted.version))
    if fallback is not None and fallback != wanted.version:
        wanted.watch = Watch(fallback, watch)
    set_desired(model, wanted, now)


def promote(
    store: Store, model_id: str, confirmed: Confirmed = UNCONFIRMED, *, now: datetime
) -> Outcome[Model]:
    """Roll the canary's version out to every replica."""

    def edit(model: Model) -> None:
        if confirmed.is_done(model):
            return
        if (wanted := _deployed(model)).canary:
            confirmed.check(model, "promotion", wanted.version)
        end_canary(model, now)

    return change(store, model_id, edit, now=now)


def end_canary(model: Model, now: datetime) -> None:
    wanted = _deployed(model)
    if wanted.canary is None:
        why = f": {wanted.error}" if wanted.error else ""
        raise Conflict(f"model {quoted(model.name)} has no canary to promote{why}")
    model.note("promote", f"asked to leave version {wanted.canary.stable}", now)
    set_desired(model, replace(wanted, canary=None), now)


def scale(store: Store, model_id: str, replicas: int, *, now: datetime) -> Outcome[Model]:
    """Fix the count, which ends autoscaling. An update that is under way goes on."""

    def edit(model: Model) -> None:
        wanted = _deployed(model)
        if wanted.phase is RolloutPhase.HALTED:
            raise Conflict(
                f"the rollout of model {quoted(model.name)} has halted; deploy or roll back first"
            )
        wanted.placement = replace(wanted.placement, replicas=replicas, autoscaling=None)
        wanted.error = None
        model.generation += 1
        model.note_progress(now)
        model.note("scale", f"asked for {wanted.placement.describe()}", now)

    return change(store, model_id, edit, now=now)


def roll_back(
    store: Store, model_id: str, confirmed: Confirmed = UNCONFIRMED, *, now: datetime
) -> Outcome[Model]:
    """Deploy the last other good version, in the same places at the same pace."""

    def edit(model: Model) -> None:
        if confirmed.is_done(model):
            return
        wanted = _deployed(model)
        earlier = rollback_version(model)
        if earlier is None:
            raise Conflict(
                f"no other version of model {quoted(model.name)} has been DEPLOYED and served well"
            )
        confirmed.check(model, "rollback", earlier)
        set_desired(
            model, DesiredState(earlier, wanted.placement, wanted.pace, wanted.timeout), now
        )
        model.note("rollback", f"asked to leave version {wanted.version}", now)

    return change(store, model_id, edit, now=now)


def rollback_version(model: Model) -> int | None:
    """The version that a rollback would deploy, if there is one."""
    if model.wanted is None:
        return None
    if model.wanted.canary:
        return model.wanted.canary.stable
    return next((n for n in reversed(model.good_versions) if n != model.wanted.version), None)


def set_desired(model: Model, wanted: DesiredState, now: datetime) -> None:
    """Start a new generation, with a clean slate."""
    good = model.last_good
    wanted.stand_ins = sum(replica.version == good for replica in model.live_replicas)
    if rule := wanted.placement.autoscaling:
        wanted.placement = replace(wanted.placement, replicas=rule.within_bounds(model.target or 1))
    model.version(wanted.version).rejected = None
    model.wanted, model.failures = wanted, []
    model.generation += 1
    model.note_progress(now)


def _stable_version(model: Model, canary: int) -> int:
    stable = _deployed(model).main_version
    if stable == canary:
        raise Conflict(
            f"version {canary} of model {quoted(model.name)} is the one deployed; "
            "a canary needs another"
        )
    if stable != model.last_deployed:
        raise Conflict(
            f"version {stable} of model {quoted(model.name)} has not been DEPLOYED; "
            "a canary needs a version that has, to run beside"
        )
    return stable


def _deployable(model: Model, number: int | None) -> Version:
    if number is None:
        usable = [version for version in model.versions if not version.error]
        number = (usable or model.versions)[-1].number
    version = model.version(number)
    if version.error:
        raise Conflict(f"version {number} of {quoted(model.name)} has no files: {version.error}")
    return version


def _deployed(model: Model) -> DesiredState:
    if model.wanted is None:
        raise Conflict(f"model {quoted(model.name)} is {model.state}; deploy it first")
    return model.wanted


def check_workers(store: Store, names: list[str]) -> None:
    known = store.workers.distinct("_id", {"_id": {"$in": names}, "kind": Kind.CALLBOARD})
    for name in names:
        if name not in known:
            raise NotFound(f"there is no worker {quoted(name)} that can hold models")
