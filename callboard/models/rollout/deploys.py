"""Deploy, scale and roll back. Each stores what is wanted; `finalize` does the rest."""

from dataclasses import replace
from datetime import datetime

from callboard.common.errors import Conflict, NotFound
from callboard.common.messages import Outcome
from callboard.common.text import quoted
from callboard.models.desired_state import (
    DEFAULT_TIMEOUT_SECONDS,
    DesiredState,
    Placement,
    RolloutPace,
    RolloutPhase,
)
from callboard.models.records import Model, Version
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
    now: datetime,
) -> Outcome[Model]:
    """By default the newest version. One whose files are still arriving is waited for.

    Without a `placement`, a model that is deployed keeps its own.
    """
    if placement:
        check_workers(store, placement.workers)

    def edit(model: Model) -> None:
        chosen = _deployable(model, version)
        where = placement or (model.wanted.placement if model.wanted else Placement())
        set_desired(
            model, DesiredState(chosen.number, where, pace or RolloutPace(), timeout, rollback), now
        )
        model.note("deploy", f"asked for {where.describe()}", now)

    return change(store, model_id, edit, now=now)


def scale(store: Store, model_id: str, replicas: int, *, now: datetime) -> Outcome[Model]:
    """Change the count alone. An update that is under way goes on."""

    def edit(model: Model) -> None:
        wanted = _deployed(model)
        if wanted.phase is RolloutPhase.HALTED:
            raise Conflict(
                f"the rollout of model {quoted(model.name)} has halted; deploy or roll back first"
            )
        wanted.placement = replace(wanted.placement, replicas=replicas)
        wanted.error = None
        model.generation += 1
        model.note_progress(now)
        model.note("scale", f"asked for {wanted.placement.describe()}", now)

    return change(store, model_id, edit, now=now)


def roll_back(store: Store, model_id: str, *, now: datetime) -> Outcome[Model]:
    """Deploy the last other version that was `DEPLOYED`, in the same places at the same pace."""

    def edit(model: Model) -> None:
        wanted = _deployed(model)
        earlier = rollback_version(model)
        if earlier is None:
            raise Conflict(f"no other version of model {quoted(model.name)} has been DEPLOYED")
        set_desired(
            model, DesiredState(earlier, wanted.placement, wanted.pace, wanted.timeout), now
        )
        model.note("rollback", f"asked to leave version {wanted.version}", now)

    return change(store, model_id, edit, now=now)


def rollback_version(model: Model) -> int | None:
    """The version that a rollback would deploy, if there is one."""
    if model.wanted is None:
        return None
    return next((n for n in reversed(model.deployed_versions) if n != model.wanted.version), None)


def set_desired(model: Model, wanted: DesiredState, now: datetime) -> None:
    """Start a new generation, with a clean slate."""
    wanted.stand_ins = sum(r.version == model.last_deployed for r in model.live_replicas)
    model.wanted, model.failures = wanted, []
    model.generation += 1
    model.note_progress(now)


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
