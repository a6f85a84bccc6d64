"""Sends each webhook's deliveries on a thread of its own, so a slow receiver holds up no other."""

import threading

from celery import Celery

from callboard.common.clock import utcnow
from callboard.store import Store
from callboard.store.outages import despite_outage
from callboard.webhooks import sending
from tasks.names import SEND_DELIVERIES


def register(app: Celery, store: Store) -> None:
    busy: set[str] = set()
    lock = threading.Lock()

    @app.task(name=SEND_DELIVERIES, shared=False)
    def send_deliveries(hook_id: str) -> None:
        hook_id = str(hook_id)  # whatever a message holds, it is not a query
        with lock:
            if hook_id not in busy:
                threading.Thread(target=send, args=[hook_id], name="webhook", daemon=True).start()
                busy.add(hook_id)

    def send(hook_id: str) -> None:
        try:
            with despite_outage():
                sending.send_due(store, hook_id, utcnow)
        finally:
            with lock:
                busy.remove(hook_id)
