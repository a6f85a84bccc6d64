"""How a class did: the spread of a run's scores, and how many passed each test."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean, median
from typing import NamedTuple

from callboard.common import limits
from callboard.common.documents import unpack
from callboard.grading import maxima
from callboard.grading.histograms import Bin, histogram
from callboard.jobs import jobs
from callboard.jobs.runs import RunWithProgress
from callboard.protocol.job_states import JobState, Phase
from callboard.store import Query, Store
from callboard.store.records.jobs import Result

_RUNS_KEPT = 32
_FIELDS = {"_id": False, "result.status": True, "result.score": True, "result.grade": True}


class PassRate(NamedTuple):
    name: str
    passed: int
    taken: int  # everyone with a score, even if their work never got as far as this test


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


def of_run(store: Store, run: RunWithProgress) -> Summary:
    statuses, scores, tests = _results(store, run["_id"], run["jobs"][JobState.FINISHED])
    fields = ["autograder.max_score", "autograder.file"]
    sample = store.jobs.find_one(_finished(run["_id"]), fields)
    autograded = sample is not None and "autograder" in sample
    if not scores:
        return Summary(statuses, autograded)
    max_score = maxima.of_job(store, sample) if sample and autograded else None
    spread = fmean(scores), median(scores), max_score, histogram(scores, max_score)
    return Summary(statuses, autograded, *spread, tests)


@lru_cache(_RUNS_KEPT)
def _results(
    store: Store, run_id: str, _finished_jobs: int
) -> tuple[Counter[str], list[float], list[PassRate]]:
    """A result never changes, so they are read again only once more jobs have finished."""
    statuses: Counter[str] = Counter()
    passes: Counter[str] = Counter()
    scores = []
    for job in store.jobs.find(_finished(run_id), _FIELDS, limit=limits.SUMMARISED_RESULTS):
        result = jobs.result(job)
        statuses[result["status"]] += 1
        if (score := result.get("score")) is not None:
            scores.append(score)
            passes.update(_verdicts(result))
    return statuses, scores, _pass_rates(passes, len(scores))


def _finished(run_id: str) -> Query:
    return {"run": run_id, "state": JobState.FINISHED, "phase": Phase.STUDENT}


def _verdicts(result: Result) -> dict[str, int]:
    """1 for a pass and 0 for a failure. Tests that share a name must all pass."""
    found: dict[str, int] = {}
    for test in unpack(result.get("grade") or "{}").get("tests", []):
        if test["passed"] is not None:
            found[test["name"]] = min(found.get(test["name"], 1), int(test["passed"]))
    return found


def _pass_rates(passes: Counter[str], scored: int) -> list[PassRate]:
    rates = [PassRate(name, passed, scored) for name, passed in passes.items()]
    return sorted(rates, key=lambda rate: rate.passed)
