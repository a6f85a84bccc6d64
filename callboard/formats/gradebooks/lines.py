"""The shape of a grade: apart from the exports, so that the client need not load them."""

from collections.abc import Iterable
from typing import TypedDict

from callboard.common.wording import spell_points
from callboard.protocol.job_reports import ReportedTest


class Line(TypedDict):
    """One student's line in a gradebook."""

    student: str
    status: str
    score: float | None
    max_score: float | None
    name: str
    late: bool
    detail: str


class Mark(TypedDict):
    """How a student did on one test."""

    name: str
    score: float | None
    max_score: float | None
    passed: bool | None


class Breakdown(Line):
    tests: list[Mark]


def marks(tests: Iterable[ReportedTest]) -> list[Mark]:
    return [
        Mark(name=it["name"], score=it["score"], max_score=it["max_score"], passed=it["passed"])
        for it in tests
    ]


def above_maximum(score: float | None, max_score: float | None) -> str:
    """The flag on such a score, or else nothing. It may be extra credit, or forged."""
    if score is None or max_score is None or round(score, 4) <= round(max_score, 4):
        return ""
    return f"above the maximum of {spell_points(max_score)}"
