"""Beat ticks the sweeps. It keeps no state, and a second one only makes them run more often.

Celery's own scheduler goes by the wall clock, and would fall silent after a step back.
"""

import logging
import signal
import sys
import time
from typing import NoReturn

from celery import Celery

from callboard.settings import Settings, logs
from callboard.settings.sweep_schedule import Pace
from tasks.app import make_app
from tasks.dispatch import BROKER_ERRORS
from tasks.names import CONTROL_QUEUE, SWEEP

log = logging.getLogger(__name__)

_LEAST_EXPIRY_SECONDS = 5


def main(settings: Settings) -> None:
    logs.configure("beat", settings)
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: sys.exit())
    keep_ticking(settings)


def keep_ticking(settings: Settings) -> NoReturn:
    app = make_app(settings.broker, fail_fast=True)
    due = {pace: time.monotonic() + pace.seconds(settings) for pace in Pace}
    while True:
        pace = min(due, key=due.__getitem__)
        time.sleep(max(0, due[pace] - time.monotonic()))
        due[pace] = time.monotonic() + pace.seconds(settings)
        _tick(app, pace, settings)


def _tick(app: Celery, pace: Pace, settings: Settings) -> None:
    # Ticks that piled up while control was down are dropped, not run.
    expires = max(_LEAST_EXPIRY_SECONDS, pace.seconds(settings))
    try:
        app.send_task(SWEEP, [pace.value], queue=CONTROL_QUEUE, ignore_result=True, expires=expires)
    except BROKER_ERRORS as error:
        log.warning("server.unreachable", extra={"server": "Redis", "error": error})
