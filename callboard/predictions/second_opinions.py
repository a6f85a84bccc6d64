"""A failed request is tried elsewhere. Only that shows whether the failure was the input's."""

import time
from dataclasses import dataclass, field
from typing import NamedTuple

from callboard.common.errors import CallboardError, Invalid, PredictionFailed
from callboard.models.rollout.answers import Verdict
from callboard.predictions.calls import MAX_RUNS, Abandoned, Call, Rerouted
from callboard.predictions.routes import Route, Target, one_of
from callboard.protocol import prediction_wire as wire
from callboard.protocol.prediction_wire import Answer, Source

_MOST_SAVED = 10
_EARNED_BY_A_REQUEST = 0.1
_EARNED_IN_A_SECOND = 1


@dataclass
class Budget:
    """One model's, in one web process. Only a second opinion that fails too is paid for."""

    saved: float = _MOST_SAVED
    at: float = field(default_factory=time.monotonic)

    def allows(self) -> bool:
        """Asked once for each failed request."""
        now = time.monotonic()
        earned = _EARNED_BY_A_REQUEST + (now - self.at) * _EARNED_IN_A_SECOND
        self.saved, self.at = min(self.saved + earned, _MOST_SAVED), now
        return self.saved >= 1


class Opinion(NamedTuple):
    verdict: Verdict  # on the first failure
    rescue: tuple[Source, Answer] | None = None


def seek(call: Call, failed: Source, outcome: str, budget: Budget) -> Opinion:
    """Another version is asked if one is ready. Else another replica is, and then that version."""
    raised = outcome == PredictionFailed.code
    unexplained = Opinion(Verdict.FAILED if raised else Verdict.EXCUSED)
    if not (raised or outcome == Invalid.code):
        return unexplained
    call.reread_route()
    if failed.version not in call.route.ready:  # a recent read can predate its deploy
        call.reread_route(max_age=0)
    # Every replica of a version refuses the same input as invalid.
    may_ask_sibling = raised
    if not call.route.model.second_opinions or not _next_target(call, failed, may_ask_sibling):
        return unexplained
    if not budget.allows():  # so the opinions that were sought have blamed the input
        return Opinion(Verdict.EXCUSED) if _other_version(call, failed) else unexplained
    while call.runs < MAX_RUNS and (target := _next_target(call, failed, may_ask_sibling)):
        is_other_version = target.version != failed.version
        call.awaits_fallback = is_other_version and not call.route.ready_count(target.version)
        try:
            source, answer = call.ask(target)
        except Rerouted:
            if call.reread_route():
                continue
            break
        except Abandoned:
            raise
        except CallboardError:
            # Waiting in vain for a slow load says nothing of the input, and was no work.
            budget.saved -= bool(call.route.ready_count(target.version))
            break
        if answer.outcome == wire.OK:
            verdict = Verdict.VERSIONS_FAULT if is_other_version else Verdict.REPLICAS_FAULT
            return Opinion(verdict, (source, answer))
        may_ask_sibling = False
        if is_other_version or not _other_version(call, failed):
            budget.saved -= 1
            return Opinion(Verdict.EXCUSED) if is_other_version else unexplained
    return unexplained


def _next_target(call: Call, failed: Source, may_ask_sibling: bool) -> Target | None:
    route, other = call.route, _other_version(call, failed)
    suspects = route.could_be(failed)
    siblings = [r for r in route.healthy if r.version == failed.version and r.id not in suspects]
    if may_ask_sibling and siblings and not (other and route.ready_count(other)):
        fewest = min(replica.strikes for replica in siblings)
        return one_of([replica for replica in siblings if replica.strikes == fewest])
    return route.target(other) if other else None


def _other_version(call: Call, failed: Source) -> int | None:
    """The one to trust, if the version that failed is watched or known to be bad."""
    return None if call.version else _trusted(call.route, failed.version)


def _trusted(route: Route, suspect: int) -> int | None:
    model, version = route.model, route.versions.get(suspect)
    if model.wanted is None or version is None:
        return None
    if suspect == model.wanted.version and model.wanted.watch:
        return model.fallback
    if version.rejected or version.mostly_failed:
        others = (model.wanted.main_version, model.last_good)
        return next((n for n in others if n != suspect and n in route.serving), None)
    return None
