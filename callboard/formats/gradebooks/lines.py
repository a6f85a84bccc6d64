"""The shape of a grade: apart from the exports, so that the client need not load them."""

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
