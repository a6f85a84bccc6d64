"""Tells each model's record what one web process has seen of its requests.

How soon depends on what hangs on it, so a healthy model in steady use costs few writes.
"""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime

from callboard.common.errors import CallboardError
from callboard.common.messages import Message
from callboard.models.records import Model, ModelState
from callboard.models.rollout import answers
from callboard.models.rollout.answers import FAULTS, Report, Run, Verdict
from callboard.predictions.calls import Call
from callboard.store import Store
from callboard.store.outages import despite_outage

log = logging.getLogger(__name__)

_WATCHED_SECONDS = 0.8
_STEADY_SECONDS = 10


@dataclass
class _Tally:
    model: Model
    report: Report
    sent_at: float = float("-inf")
    last_waiting: int = 0


class Reporter:
    def __init__(
        self,
        store: Store,
        sender: str,
        send: Callable[[Iterable[Message]], None],
        clock: Callable[[], datetime],
    ) -> None:
        self._store, self._sender, self._send, self._clock = store, sender, send, clock
        self._runs: deque[tuple[Model, Run]] = deque()
        self._tallies: dict[str, _Tally] = {}

    def record(self, model: Model, run: Run) -> None:
        self._runs.append((model, run))

    def flush(self, calls: Iterable[Call]) -> None:
        """For one thread. `calls` are those that are waiting or running."""
        for _ in range(len(self._runs)):
            model, run = self._runs.popleft()
            self._tally(model).report.runs[run] += 1
        waiting: Counter[str] = Counter()
        for call in calls:
            waiting[call.route.model_id] += 1
            self._tally(call.route.model).report.awaits_fallback |= call.awaits_fallback
        for model_id, tally in list(self._tallies.items()):
            # Only what lasts from one look to the next counts, so that a blip starts no replica.
            tally.report.requests = max(1, min(waiting[model_id], tally.last_waiting))
            tally.last_waiting = waiting[model_id]
            if time.monotonic() - tally.sent_at < _pause(tally):
                continue
            if tally.model.wanted and (tally.report.runs or waiting[model_id]):
                self._submit(tally)
            else:
                del self._tallies[model_id]

    def _tally(self, model: Model) -> _Tally:
        if (tally := self._tallies.get(model.id)) is None:
            tally = self._tallies[model.id] = _Tally(model, Report(self._sender))
        elif model.revision > tally.model.revision:
            tally.model = model
        return tally

    def _submit(self, tally: _Tally) -> None:
        report, tally.report, tally.sent_at = tally.report, Report(self._sender), time.monotonic()
        try:
            with despite_outage():
                outcome = answers.submit(self._store, tally.model.id, report, now=self._clock())
                tally.model = outcome.value
                self._send(outcome.messages)
        except CallboardError as error:  # deleted, or changing too fast; the next report will do
            log.info("prediction.report_dropped", extra={"model": tally.model.name, "why": error})


def _pause(tally: _Tally) -> float:
    model, report = tally.model, tally.report
    verdicts = {run.verdict for run in report.runs}
    is_awaited = model.state is ModelState.DEPLOYING or model.is_scaled_to_zero
    if is_awaited or report.awaits_fallback or verdicts.intersection(FAULTS):
        return 0
    is_watched = model.wanted and (model.wanted.watch or model.wanted.placement.autoscaling)
    return _WATCHED_SECONDS if is_watched or Verdict.FAILED in verdicts else _STEADY_SECONDS
