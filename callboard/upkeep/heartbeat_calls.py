"""The four calls to MongoDB that every heartbeat makes. Heartbeats that overlap share them."""

from functools import partial

from callboard.common.batches import Batcher
from callboard.fleet import liveness
from callboard.jobs import leases, queue
from callboard.models import catalog
from callboard.store import Store


class HeartbeatCalls:
    """A web process keeps one. The larger the fleet, the less each heartbeat costs."""

    def __init__(self, store: Store) -> None:
        self.touch = Batcher(partial(liveness.touch_all, store))
        self.jobs_on = Batcher(partial(leases.held_by_each, store))
        self.models_on = Batcher(partial(catalog.on_each_worker, store))
        self.waiting_needs: Batcher[str, list[str]] = Batcher(
            lambda worker_ids: [queue.waiting_needs(store)] * len(worker_ids)
        )
