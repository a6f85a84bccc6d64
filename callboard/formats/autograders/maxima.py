"""The maximum of an assignment that states none."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class OutOf(NamedTuple):
    """What one result says. A failed import shrinks `possible`, and a forger may raise it."""

    possible: float
    score: float
    students: Sequence[str]


def class_maximum(highest_first: Iterable[OutOf]) -> float | None:
    """The most that two students' results reach. Only the first few are read."""
    best: list[OutOf] = []
    seen: set[str] = set()
    for result in highest_first:
        if seen.isdisjoint(result.students):
            best.append(result)
            seen.update(result.students)
        if len(best) == 3:
            return best[1].possible
    # Between just two, the higher is believed unless it awards itself everything.
    if len(best) == 2 and best[0].score >= best[0].possible:
        return best[1].possible
    return best[0].possible if best else None
