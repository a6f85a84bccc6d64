"""Apart from the exports, so that the client can name it without loading them."""

from typing import TypedDict


class Line(TypedDict):
    """One student's line in a gradebook."""

    student: str
    status: str
    score: float | None
    max_score: float | None
    name: str
    late: bool
    detail: str
