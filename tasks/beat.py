"""Beat ticks the sweeps. It keeps no state, and a second one only makes them run more often."""

from celery.beat import Service

from callboard.settings import Settings, logs
from callboard.settings.sweep_schedule import Pace
from tasks.app import make_app
from tasks.names import CONTROL_QUEUE, SWEEP

_LEAST_EXPIRY_SECONDS = 5


def main(settings: Settings) -> None:
    logs.configure("beat", settings)
    app = make_app(settings.broker)
    app.conf.beat_schedule = {
        pace.value: {
            "task": SWEEP,
            "args": [pace.value],
            "schedule": pace.seconds(settings),
            "options": {
                "queue": CONTROL_QUEUE,
                "ignore_result": True,
                # Ticks that piled up while control was down are dropped, not run.
                "expires": max(_LEAST_EXPIRY_SECONDS, pace.seconds(settings)),
            },
        }
        for pace in Pace
    }
    app.conf.result_expires = None  # Redis expires results itself; no clean-up task is needed
    Service(app, scheduler_cls="celery.beat:Scheduler", max_interval=1).start()
