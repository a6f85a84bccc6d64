"""One web process: the app, and the stamps which say that the API is listening."""

import gc
import logging
import threading
import time

from flask import Flask
from pymongo.errors import PyMongoError

from callboard.common.clock import utcnow
from callboard.fleet import liveness
from callboard.settings import Settings, logs
from callboard.store import Store, schema
from callboard.upkeep import clock_steps
from tasks.dispatch import Dispatcher
from web.app import create_app
from web.context import Services
from web.offload import Pool

log = logging.getLogger(__name__)


def load() -> Flask:
    settings = Settings.from_env()
    logs.configure("web", settings)
    schema.prepare_when_reachable(settings)
    store = Store.connect(settings)
    clock = clock_steps.WatchedClock(store)
    app = create_app(Services(store, Dispatcher.connect(settings.broker), clock, Pool()))
    threading.Thread(target=_keep_stamping, args=[store], daemon=True).start()
    # Open streams are many long-lived objects, which each full collection would walk again.
    gc.freeze()
    gc.set_threshold(20_000)
    return app


def _keep_stamping(store: Store) -> None:
    while True:
        try:
            clock_steps.follow(store)
            liveness.stamp(store, now=utcnow())
        except PyMongoError as error:
            log.warning("server.unreachable", extra={"server": "MongoDB", "error": error})
        time.sleep(store.settings.heartbeat_interval / 2)
