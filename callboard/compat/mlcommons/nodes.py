"""ML Commons' deploy to named nodes, which are our workers."""

from collections.abc import Collection
from datetime import datetime

from callboard.common.errors import Invalid
from callboard.common.messages import Outcome
from callboard.common.text import listed
from callboard.models.desired_state import Placement
from callboard.models.records import Model
from callboard.models.rollout import deploys
from callboard.models.rollout.finalize import live_workers
from callboard.store import Store


def deploy(store: Store, model: Model, nodes: Collection[str], *, now: datetime) -> Outcome[Model]:
    """With none named, to all. Unlike our own, it never waits for a worker or moves a replica."""
    alive = {worker["_id"] for worker in live_workers(store)}
    chosen = sorted(alive.intersection(nodes))
    if not (chosen if nodes else alive):
        which = "none of the workers asked for" if nodes else "no worker"
        raise Invalid(f"no eligible node found: {which} is alive")
    holders = {replica.worker for replica in model.live_replicas}
    if nodes and (left_out := holders.difference(nodes)):
        raise Invalid(
            f"node_ids leaves out {listed(left_out)}, where the model is; undeploy it there first"
        )
    return deploys.deploy(store, model.id, placement=Placement(workers=chosen), now=now)
