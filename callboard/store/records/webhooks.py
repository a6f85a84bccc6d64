"""`webhooks` and `deliveries`."""

from datetime import datetime
from typing import TypedDict

from callboard.protocol.webhook_states import DeliveryState, Event


class Webhook(TypedDict):
    _id: str
    course: str
    url: str
    events: list[Event]  # those that it wants
    secret: str  # signs its deliveries
    created_at: datetime  # it hears of nothing that ended earlier


class Delivery(TypedDict):
    """One event for one webhook."""

    _id: str  # the `webhook-id` header; sorts by the time of the event
    webhook: str
    event: Event
    subject: str  # the id of the job or run
    body: str  # exactly what is posted
    state: DeliveryState
    created_at: datetime
    due_at: datetime | None  # when it is next tried; a sender leases it by moving this on
    tries: int
    error: str | None  # why the last try failed
