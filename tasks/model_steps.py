"""A model's step as a chord: a task on each chosen worker's private queue, then `finalize`.

Celery's chords have no time-out, so this is only the quick way. Heartbeats carry the same orders,
and sweeps call the same `finalize`.
"""

from celery import Celery, chord
from celery.canvas import Signature

from callboard.common.messages import ModelStep
from tasks.names import FINALIZE, FINALIZE_QUEUE, SETTLE_REPLICAS, private_queue


def send(step: ModelStep, app: Celery) -> None:
    def finalize() -> Signature:
        return app.signature(
            FINALIZE, (step.model,), immutable=True, queue=FINALIZE_QUEUE, ignore_result=True
        )

    header = [
        app.signature(
            SETTLE_REPLICAS, (step.model,), queue=private_queue(worker), ignore_result=True
        )
        for worker in step.workers
    ]
    chord(header, finalize().on_error(finalize()), app=app).apply_async()
