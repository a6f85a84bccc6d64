"""How a class did: the spread of a run's scores, and how many passed each test."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import NamedTuple

from callboard import limits
from callboard.grading import grades
from callboard.grading.states import JobState, Phase
from callboard.store import Doc, Store
from callboard.text import unpack

_BINS = 10
_FIELDS = [
    "result.status",
    "result.score",
    "result.grade",
    "autograder.max_score",
    "autograder.file",
]


class Bin(NamedTuple):
    low: float
    high: float  # belongs to the next bin, if there is one
    scores: int


class PassRate(NamedTuple):
    name: str
    passed: int
    taken: int


@dataclass(frozen=True)
class Summary:
    statuses: Counter[str]
    has_submissions: bool
    mean: float | None = None
    median: float | None = None
    max_score: float | None = None
    histogram: Sequence[Bin] = ()
    tests: Sequence[PassRate] = ()  # the hardest first

    @property
    def is_partial(self) -> bool:
        return self.statuses.total() == limits.SUMMARISED_RESULTS


def of_run(store: Store, run_id: str) -> Summary:
    finished = {"run": run_id, "state": JobState.FINISHED, "phase": Phase.STUDENT}
    statuses: Counter[str] = Counter()
    verdicts: Counter[tuple[str, bool]] = Counter()
    scores, autograded = [], None
    for job in store.jobs.find(finished, _FIELDS, limit=limits.SUMMARISED_RESULTS):
        result = job["result"]
        statuses[result["status"]] += 1
        if "autograder" in job:
            autograded = job
        if result.get("score") is not None:
            scores.append(result["score"])
            verdicts.update(_verdicts(result))
    if not scores:
        return Summary(statuses, autograded is not None)
    max_score = grades.max_score(store, autograded) if autograded else None
    spread = fmean(scores), median(scores), max_score, histogram(scores, max_score)
    return Summary(statuses, autograded is not None, *spread, _pass_rates(verdicts))


def histogram(scores: list[float], max_score: float | None) -> list[Bin]:
    """From 0 to the maximum, or further where there are penalties or extra credit."""
    low = min(0, *scores)
    width = (max(max_score or 0, *scores) / _BINS - low / _BINS) or 1 / _BINS
    # Rounded, so that 0.3 falls into the bin that starts at 0.3.
    counts = Counter(min(int(round(s / width - low / width, 9)), _BINS - 1) for s in scores)
    return [Bin(low + n * width, low + (n + 1) * width, counts[n]) for n in range(_BINS)]


def _verdicts(result: Doc) -> list[tuple[str, bool]]:
    tests = unpack(result.get("grade") or "{}").get("tests", [])
    return [(test["name"], test["passed"]) for test in tests if test["passed"] is not None]


def _pass_rates(verdicts: Counter[tuple[str, bool]]) -> list[PassRate]:
    rates = [
        PassRate(name, verdicts[name, True], verdicts[name, True] + verdicts[name, False])
        for name in dict.fromkeys(name for name, _ in verdicts)
    ]
    return sorted(rates, key=lambda rate: rate.passed / rate.taken)
