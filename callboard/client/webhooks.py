from collections.abc import Iterator, Sequence
from typing import TypedDict, cast

from callboard.client.transport import Transport, path
from callboard.common.documents import Json


class Webhook(TypedDict):
    id: str
    course: str
    url: str
    events: list[str]
    created_at: str


class AddedWebhook(Webhook):
    secret: str


class Delivery(TypedDict):
    id: str
    event: str
    subject: str
    state: str
    tries: int
    error: str | None
    created_at: str
    next_try_at: str | None
    body: Json


class Webhooks:
    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def add(self, course: str, url: str, *, events: Sequence[str] = ()) -> AddedWebhook:
        """For all events unless some are named. The secret is shown only in this reply."""
        body = {"url": url, **({"events": events} if events else {})}
        return cast(
            AddedWebhook, self._http.call("POST", path("courses", course, "webhooks"), body)
        )

    def remove(self, webhook_id: str) -> None:
        self._http.call("DELETE", path("webhooks", webhook_id))

    def deliveries(self, webhook_id: str, *, state: str | None = None) -> Iterator[Delivery]:
        """Newest first."""
        route = path("webhooks", webhook_id, "deliveries")
        return self._http.pages(route, {"state": state})

    def list(self, *, course: str | None = None) -> Iterator[Webhook]:
        return self._http.pages("/webhooks", {"course": course})
