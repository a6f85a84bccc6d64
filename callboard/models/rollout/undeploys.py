"""Undeploy and delete."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

from callboard.common.errors import Conflict
from callboard.common.messages import Message, Nudge, Outcome
from callboard.common.text import quoted
from callboard.models import catalog, operations
from callboard.models.desired_state import DesiredState
from callboard.models.records import Model, ModelState, Replica
from callboard.models.rollout.confirming import Confirmed
from callboard.models.rollout.finalize import change, live_workers
from callboard.models.rollout.reconcile import begin_stop
from callboard.store import Store, files

WAIT_SECONDS = 5.0
_IN_USE = (ModelState.DEPLOYING, ModelState.DEPLOYED, ModelState.PARTIALLY_DEPLOYED)


class Answer(StrEnum):
    UNDEPLOYED = "undeployed"
    NOT_FOUND = "not_found"
    UNREACHABLE = "unreachable"


@dataclass(frozen=True)
class Undeploy:
    """An undeploy that is stored, and that workers have yet to carry out."""

    model: Model
    workers: Sequence[str]  # none named: all
    replicas: list[Replica]


def undeploy(
    store: Store,
    model_id: str,
    workers: Sequence[str] = (),
    *,
    generation: int | None = None,
    now: datetime,
) -> Outcome[Undeploy]:
    """Works from every state. Naming `workers` only takes those out of the placement.

    With a `generation`, a model that is still deployed must be at it.
    """
    leaving: list[Replica] = []

    def edit(model: Model) -> None:
        leaving[:] = [r for r in model.replicas if not workers or r.worker in workers]
        if generation is not None and model.wanted is None:
            return
        Confirmed(generation).check(model, "undeploy")
        model.generation += 1
        model.note("undeploy", f"asked for {', '.join(workers) or 'every worker'}", now)
        if workers and model.wanted and _shrink(model, model.wanted, workers):
            for replica in model.live_replicas:
                if replica.worker in workers:
                    begin_stop(replica, now)
        else:
            model.wanted, model.failures = None, []

    model, messages = change(store, model_id, edit, now=now)
    return Outcome(Undeploy(model, workers, leaving), messages)


def _shrink(model: Model, wanted: DesiredState, workers: Sequence[str]) -> bool:
    """Take workers out of the placement, and say whether anything is left of it."""
    was = wanted.placement
    held = sum(replica.worker in workers for replica in model.live_replicas)
    wanted.placement = left = replace(
        was,
        replicas=was.replicas if was.autoscaling else was.replicas and was.replicas - held,
        workers=[worker for worker in was.workers if worker not in workers],
        excluded=[] if was.workers else sorted({*was.excluded, *workers}),
    )
    held_nowhere_else = held and held == len(model.live_replicas)
    emptied = (was.workers and not left.workers) or (
        left.replicas is not None and left.replicas < 1 and not left.autoscaling
    )
    return not (held_nowhere_else or emptied)


def await_answers(store: Store, undeploy: Undeploy) -> dict[str, Answer]:
    """Each worker's answer, once its replicas are gone or `WAIT_SECONDS` have passed."""
    deadline, pause = time.monotonic() + WAIT_SECONDS, 0.01
    while (left := _still_there(store, undeploy)) and time.monotonic() + pause < deadline:
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)

    alive = {worker["_id"]: worker["incarnation"] for worker in live_workers(store)}
    answers = {
        worker: Answer.NOT_FOUND if worker in alive else Answer.UNREACHABLE
        for worker in undeploy.workers or alive
    }
    answers |= {replica.worker: Answer.UNDEPLOYED for replica in undeploy.replicas}
    silent = [replica for replica in left if not replica.stop_heard]
    lost = [r for r in undeploy.replicas if alive.get(r.worker) != r.incarnation]
    return answers | {replica.worker: Answer.UNREACHABLE for replica in silent + lost}


def _still_there(store: Store, undeploy: Undeploy) -> list[Replica]:
    ids = {replica.id for replica in undeploy.replicas}
    found = catalog.matching(store, {"_id": undeploy.model.id}) if ids else []
    return [replica for model in found for replica in model.replicas if replica.id in ids]


def delete(store: Store, model_id: str, *, now: datetime) -> list[Message]:
    """Remove a model that is not in use, with its files. Workers then drop their copies."""
    while True:
        model = catalog.by_id(store, model_id)
        if model.state in _IN_USE or model.live_replicas:
            raise Conflict(
                f"model {quoted(model.name)} is {model.state} and in use; "
                "undeploy it first, or force the delete"
            )
        operations.settle(store, model.id, now=now)
        if store.models.delete_one({"_id": model.id, "revision": model.revision}).deleted_count:
            break
    for version in model.versions:
        files.remove_owned(store, files.version_owner(version.uploaded_as))
    return [Nudge(worker["_id"]) for worker in live_workers(store)] if model.generation else []
