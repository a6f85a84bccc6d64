"""Control gets models' zips on threads of their own, so that no download holds up a sweep."""

import logging
import queue
import threading
from contextlib import suppress

from celery import Celery

from callboard.common.clock import utcnow
from callboard.models.registry import transfers
from callboard.store import Store
from callboard.store.outages import is_outage, log_outage
from tasks.dispatch import Dispatcher
from tasks.names import RECEIVE_MODEL

log = logging.getLogger(__name__)

_THREADS = 4
_MOST_WAITING = 1000


def start(app: Celery, store: Store, dispatcher: Dispatcher) -> None:
    waiting: queue.Queue[str] = queue.Queue(_MOST_WAITING)

    @app.task(name=RECEIVE_MODEL, shared=False)
    def receive_model(version_id: str) -> None:
        with suppress(queue.Full):  # the sweep sends it again
            waiting.put_nowait(str(version_id))

    def keep_receiving() -> None:
        while True:
            version_id = waiting.get()
            try:
                dispatcher.send(transfers.receive(store, version_id, utcnow))
            except Exception as error:  # it is due again when its lease ends
                if is_outage(error):
                    log_outage(error)
                else:
                    log.exception("model.arrival_crashed", extra={"version": version_id})

    for _ in range(_THREADS):
        threading.Thread(target=keep_receiving, daemon=True).start()
