"""A replica with no place ends a doubtful cooldown early, as a waiting job does."""

from dataclasses import replace
from datetime import datetime

from callboard.blame import early_return
from callboard.common.messages import Message
from callboard.models.records import Model
from callboard.models.rollout.placement import Hosts
from callboard.models.rollout.planner import plan
from callboard.protocol.worker_states import WorkerStatus
from callboard.store import Store


def for_unplaced(store: Store, model: Model, hosts: Hosts, *, now: datetime) -> list[Message]:
    """Bring back only those that the next step would use. Gives a nudge for each.

    A worker that has failed this model too rests in full, or a broken one would never rest.
    """
    cooling = {host.id for host in hosts.values() if host.status == WorkerStatus.COOLING}
    if not (candidates := cooling - {failure.worker for failure in model.failures}):
        return []
    in_doubt = {
        worker["_id"]: (worker, doubted)
        for worker, doubted in early_return.cooling_in_doubt(store, now=now)
        if worker["_id"] in candidates
    }
    returned = {name: replace(hosts[name], status=WorkerStatus.ACTIVE) for name in in_doubt}
    step = plan(model, {**hosts, **returned}, now)
    used = {host.id for host in step.start + step.start_extra} | {
        replica.worker for replica in step.stop
    }
    return [
        nudge
        for name in sorted(used & in_doubt.keys())
        for nudge in early_return.recall(store, *in_doubt[name], now=now)
    ]
