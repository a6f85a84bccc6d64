"""Which models a worker's drain would leave short, found by planning for it beforehand."""

from dataclasses import dataclass, replace
from datetime import datetime

from callboard.models import catalog
from callboard.models.rollout.finalize import hosts_for, live_workers
from callboard.models.rollout.planner import plan
from callboard.protocol.worker_states import WorkerStatus
from callboard.store import Store


@dataclass(frozen=True)
class Stranded:
    model: str  # its name
    reason: str  # why its replica has nowhere to go
    goes_down: bool  # no other worker has a replica


def by_drain(store: Store, worker_id: str, *, now: datetime) -> list[Stranded]:
    models = catalog.matching(store, {"replicas.worker": worker_id})
    workers = live_workers(store) if models else []
    found = []
    for model in models:
        hosts = dict(hosts_for(store, model, workers))
        model.replicas = [replica for replica in model.replicas if replica.worker in hosts]
        holders = {replica.worker for replica in model.live_replicas}
        if worker_id in holders:
            hosts[worker_id] = replace(hosts[worker_id], status=WorkerStatus.DRAINING)
            step = plan(model, hosts, now)
            if step.obstacle:
                goes_down = holders == {worker_id} and not step.start
                found.append(Stranded(model.name, step.obstacle, goes_down))
    return found
