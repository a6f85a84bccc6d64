"""Control: the consumer that has database access. Its tasks take ids and reread the record."""

import logging
import threading

from celery import Celery

from callboard.common.clock import utcnow
from callboard.models.rollout.finalize import finalize
from callboard.settings import Settings, logs
from callboard.settings.sweep_schedule import Pace
from callboard.store import Store, schema
from callboard.store.outages import is_outage, log_outage
from callboard.upkeep.sweeps import SWEEPS
from tasks import discovery, submissions, transfers, webhooks
from tasks.app import consume, make_app
from tasks.dispatch import Dispatcher
from tasks.names import CONTROL_QUEUE, FINALIZE, FINALIZE_QUEUE, SWEEP

log = logging.getLogger(__name__)

_THREADS = 8


def main(settings: Settings) -> None:
    logs.configure("control", settings)
    broker_url = settings.broker
    schema.prepare_when_reachable(settings)
    store = Store.connect(settings)
    app = make_app(broker_url)
    dispatcher = Dispatcher.connect(broker_url)
    register_tasks(app, store, dispatcher)
    transfers.start(app, store, dispatcher)
    discovery.start(store, dispatcher)
    webhooks.register(app, store)
    submissions.start(app, store, dispatcher)
    consume(app, "control", [CONTROL_QUEUE, FINALIZE_QUEUE], _THREADS)


def register_tasks(app: Celery, store: Store, dispatcher: Dispatcher) -> None:
    sweeping = {pace: threading.Lock() for pace in Pace}

    @app.task(name=SWEEP, shared=False)
    def sweep(pace: str) -> None:
        # A slow pass must not gather every thread behind it.
        lock = sweeping[Pace(pace)]
        if lock.acquire(blocking=False):
            try:
                _run_sweeps(store, dispatcher, Pace(pace))
            finally:
                lock.release()

    @app.task(name=FINALIZE, shared=False)
    def finalize_model(model_id: str) -> None:
        # Workers may write to this queue, so the id must not be able to be a query.
        dispatcher.send(finalize(store, str(model_id), now=utcnow()))


def _run_sweeps(store: Store, dispatcher: Dispatcher, pace: Pace) -> None:
    for sweep in SWEEPS[pace]:
        try:
            dispatcher.send(sweep(store, now=utcnow()))
        except Exception as error:
            if is_outage(error):
                log_outage(error)
                return
            log.exception("sweep.crashed")  # and the others still run
