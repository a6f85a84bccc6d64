"""The names of queues and tasks. Apart from the app, so that knowing them loads no Celery."""

import hashlib

SUBMIT_QUEUE = "submit"
CONTROL_QUEUE = "control"
FINALIZE_QUEUE = "finalize"

SUBMIT_RUN = "callboard.submit_run"
SWEEP = "callboard.sweep"
SEND_DELIVERIES = "callboard.send_deliveries"
LMS_TURN = "callboard.lms_turn"
TICKET = "callboard.ticket"
NUDGE = "callboard.nudge"
SETTLE_REPLICAS = "callboard.settle_replicas"
RECEIVE_MODEL = "callboard.receive_model"
LOOK_UP_COMMIT = "callboard.look_up_commit"
FETCH_COMMIT = "callboard.fetch_commit"
FINALIZE = "callboard.finalize"


def pool_queue(pool: str) -> str:
    return "grade." + hashlib.sha256(pool.encode()).hexdigest()[:16]


def private_queue(worker: str) -> str:
    return f"worker.{worker}"
