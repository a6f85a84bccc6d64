"""How many replicas an autoscaled model should have. Pure.

It is the most that its requests have called for lately. So it rises at once, and falls only
after a whole `scale_down_after` of less.
"""

import math
from dataclasses import replace
from datetime import datetime, timedelta

from callboard.common.wording import counted
from callboard.models.desired_state import Autoscaling, DesiredState, RolloutPhase
from callboard.models.records import Demand, Model, Need

_DEMAND_LASTS = timedelta(seconds=2)  # a web process with requests reports more often than this
_SOON = timedelta(seconds=1)


def note_demand(model: Model, demand: Demand) -> None:
    """Add one web process's requests to the others'."""
    if model.wanted and (rule := model.wanted.placement.autoscaling):
        since = demand.at - _DEMAND_LASTS
        others = [it for it in model.demand if it.sender != demand.sender and it.at > since]
        model.demand = [*others, demand]
        replicas = math.ceil(sum(it.requests for it in model.demand) / rule.requests_per_replica)
        _note_need(model, Need(min(replicas, rule.max_replicas), demand.at))


def rescale(model: Model, now: datetime) -> None:
    wanted = model.wanted
    if not wanted or not (rule := _rule(wanted)):
        return
    before = wanted.placement.replicas or 0
    if model.deadline:  # replicas that are slow to load must not be stopped before they serve
        _note_need(model, Need(before, now))
    model.needs = [need for need in model.needs if need.at + rule.delay > now]
    count = _needed(model, wanted, rule)
    if count != before:
        wanted.placement = replace(wanted.placement, replicas=count)
        model.note("autoscaled", f"from {before} to {counted(count, 'replica')}", now)
    if count > before:
        model.note_progress(now)


def next_check(model: Model, now: datetime) -> datetime | None:
    wanted = model.wanted
    if not wanted or not (rule := _rule(wanted)):
        return None
    if _needed(model, wanted, rule) != wanted.placement.replicas:
        return now + _SOON
    return model.needs[0].at + rule.delay if model.needs else None


def _rule(wanted: DesiredState) -> Autoscaling | None:
    return None if wanted.phase is RolloutPhase.HALTED else wanted.placement.autoscaling


def _needed(model: Model, wanted: DesiredState, rule: Autoscaling) -> int:
    on_trial = int(wanted.phase is RolloutPhase.ON_TRIAL)  # it has yet to show that it loads
    return rule.within_bounds(max([on_trial, *(need.replicas for need in model.needs)]))


def _note_need(model: Model, need: Need) -> None:
    """It replaces those that are no greater. If it is stored late, it does not cut them short."""
    at = max([need.at, *(it.at for it in model.needs if it.replicas <= need.replicas)])
    greater = [it for it in model.needs if it.replicas > need.replicas]
    model.needs = [*greater, Need(need.replicas, at)]
