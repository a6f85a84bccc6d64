"""A replica with no place recalls a worker whose cooldown is in doubt, as a waiting job does."""

from dataclasses import replace
from datetime import datetime

from callboard.fleet import doubts
from callboard.fleet.states import WorkerStatus
from callboard.messages import Message
from callboard.models.placement import Hosts
from callboard.models.planner import plan
from callboard.models.records import Model
from callboard.store import Store


def for_unplaced(store: Store, model: Model, hosts: Hosts, *, now: datetime) -> list[Message]:
    """Recall only those that the next step would use. Gives a nudge for each that is back.

    A worker that has failed this model too rests in full, or a broken one would never rest.
    """
    cooling = {host.id for host in hosts.values() if host.status == WorkerStatus.COOLING}
    if not (candidates := cooling - {failure.worker for failure in model.failures}):
        return []
    in_doubt = {
        worker["_id"]: (worker, doubted)
        for worker, doubted in doubts.cooling_in_doubt(store, now=now)
        if worker["_id"] in candidates
    }
    returned = {name: replace(hosts[name], status=WorkerStatus.ACTIVE) for name in in_doubt}
    step = plan(model, {**hosts, **returned}, now)
    used = {host.id for host in step.start} | {replica.worker for replica in step.stop}
    return [
        nudge
        for name in sorted(used & in_doubt.keys())
        for nudge in doubts.recall(store, *in_doubt[name], now=now)
    ]
