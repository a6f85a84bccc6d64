"""Reading and following what a model's replicas print."""

from collections.abc import Iterator
from typing import TypedDict

from callboard.client.transport import Query, Transport
from callboard.client.waiting import poll


class LogPiece(TypedDict):
    number: int
    at: str
    version: int
    worker: str
    replica: str
    text: str  # whole lines


def read(
    http: Transport, route: str, selection: Query, tail: int | None, follow: bool
) -> Iterator[LogPiece]:
    def page(**query: object) -> list[LogPiece]:
        items: list[LogPiece] = http.call("GET", route, query={**selection, **query})["items"]
        return items

    def later() -> list[LogPiece]:
        return page(after=after)

    after, pieces = 0, page(tail=tail)
    while pieces or follow:
        for piece in pieces:
            after = piece["number"]
            yield piece
        pieces = poll(later, bool, "more output", None) if follow else later()
