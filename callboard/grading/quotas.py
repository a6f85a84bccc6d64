"""Whether a student may hand in now. Nothing here reads the store."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, tzinfo

from callboard.common import limits
from callboard.common.times import spell_time
from callboard.common.wording import counted
from callboard.grading.derivation import Facts


@dataclass(frozen=True)
class Allowance:
    used: int
    left: int | None  # None where there is no quota
    left_today: int | None
    refusal: str | None  # why an upload would be refused now


def allowance(facts: Facts, zone: tzinfo, now: datetime) -> Allowance:
    """An extension's extra submissions are spent only when a quota would refuse one."""
    policy = facts.policy
    total, daily = policy.max_submissions or math.inf, policy.per_day or math.inf
    extra = facts.extension["extra_submissions"] if facts.extension else 0
    received = (it.submission["received_at"] for it in facts.submissions if it.uses_quota)
    using = sorted([*received, *facts.awaited])
    by_day: Counter[date] = Counter()
    for moment in using:
        day = moment.astimezone(zone).date()
        if extra and (by_day.total() >= total or by_day[day] >= daily):
            extra -= 1
        else:
            by_day[day] += 1
    left = max(0, total - by_day.total())
    today = min(left, max(0, daily - by_day[now.astimezone(zone).date()]))
    refusal = _outside_dates(facts, zone, now)
    if not (refusal or left + extra):
        refusal = f"all {counted(len(using), 'submission')} that it allows have been used"
    elif not (refusal or today + extra):
        refusal = f"it allows {counted(int(daily), 'submission')} a day, from midnight in {zone}"
    return Allowance(len(using), _finite(left + extra), _finite(today + extra), refusal)


def group_refusal(group: Sequence[Facts], zone: tzinfo, now: datetime) -> str | None:
    """As the group's first member is told it. The others' dates and quotas are their own affair."""
    own, *others = (allowance(facts, zone, now).refusal for facts in group)
    if own:
        return own
    if any(others):
        return "it would count for your whole group, and not all of them can hand in; ask the staff"
    return None


def own_refusal(group: Sequence[Facts], zone: tzinfo, now: datetime) -> str | None:
    if why := group_refusal(group, zone, now):
        return why
    ungraded = sum(not each.is_finished for each in group[0].submissions)
    if ungraded >= limits.OWN_UNGRADED:
        return f"{ungraded} of your submissions have yet to be graded; wait for one of them"
    return None


def _outside_dates(facts: Facts, zone: tzinfo, now: datetime) -> str | None:
    dates = facts.policy.dates(facts.extension)
    if dates.opens and now < dates.opens:
        return f"it opens at {spell_time(dates.opens, zone)}"
    if dates.closes and now > dates.closes + facts.policy.grace:
        return f"it closed at {spell_time(dates.closes, zone)}"
    return None


def _finite(number: float) -> int | None:
    return None if math.isinf(number) else int(number)
