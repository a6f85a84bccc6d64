"""The words for events and deliveries. The command shares them, so no rules are here."""

from enum import StrEnum


class Event(StrEnum):
    JOB_FINISHED = "job.finished"
    RUN_FINISHED = "run.finished"


class DeliveryState(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"  # given up
