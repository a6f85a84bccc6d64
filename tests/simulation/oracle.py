"""The score that each student has earned, worked out from what people asked for.

It shares no code with the product, and reads no stored policy, submission or score. Of the record
it takes only the order in which requests were stored, and how each job ended.
"""

import math
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from tests.simulation import classes

_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)
_GIVES_QUOTA_BACK = ("cancelled", "host_error", "grader_error")


@dataclass(frozen=True)
class Rules:
    due: datetime
    closes: datetime | None = None
    grace_seconds: int = 0
    late_penalty: str | None = None  # `10%/day` or `2 points/hour`
    slip_days: int = 0
    max_submissions: int | None = None  # a history has this quota, the next or neither
    per_day: int | None = None
    free_submissions: int | None = None  # each further one costs a point
    counts: str = "latest"
    groups: bool = False
    published: bool = False


@dataclass(frozen=True)
class Leeway:
    """What a student's extensions come to."""

    due: datetime | None = None
    extra_submissions: int = 0


@dataclass
class Upload:
    members: list[str]
    points: int
    final_points: int  # from the final autograder
    is_forced: bool  # by staff, past the dates and the quota
    at: datetime | None = None  # this and the next, once it is stored
    step: int = 0
    jobs: list[dict] = field(default_factory=list)  # all that grade it, as they are stored now

    @property
    def outcome(self):
        """The status and the score. An error replaces no score, unless it is the final one's."""
        ended = sorted(self.jobs, key=classes.order_asked)
        finals = [it for it in ended if classes.is_final(it) and _status(it) != "cancelled"]
        if any(_status(job) == "graded" for job in finals or ended):
            return "graded", self.final_points if finals else self.points
        return _status((finals or ended)[-1]), None

    @property
    def may_be_given_back(self):
        return any(_status(job) in _GIVES_QUOTA_BACK for job in self.jobs)


def _status(job):
    return job["result"] and job["result"]["status"]


def on_time_until(rules, leeway):
    return max(rules.due, leeway.due or rules.due) + timedelta(seconds=rules.grace_seconds)


def time_ends(rules, leeway):
    """The close moves as far as the due date does."""
    return on_time_until(rules, leeway) + ((rules.closes or rules.due) - rules.due)


def admits(rules, leeway, earlier, now):
    """`earlier` are the times of the uploads that use the quota."""
    if rules.closes and now > time_ends(rules, leeway):
        return False
    if rules.per_day:
        days = Counter(moment.date() for moment in earlier)
        extras_spent = sum(max(0, sent - rules.per_day) for sent in days.values())
        return days[now.date()] < rules.per_day or extras_spent < leeway.extra_submissions
    return len(earlier) < (rules.max_submissions or math.inf) + leeway.extra_submissions


def contenders(rules, uploads):
    """Those that can count, of a student's uploads in order."""
    tried = [upload for upload in uploads if upload.outcome[0] != "cancelled"]
    return tried if rules.counts == "best" else tried[-1:]


def score(rules, leeway, uploads):
    """Before staff's adjustments and overrides. `None` if no work that counts has one."""
    charged = [it for it in uploads if not it.is_forced and it.outcome[0] not in _GIVES_QUOTA_BACK]
    scores = []
    for upload in contenders(rules, uploads):
        if (points := upload.outcome[1]) is not None:
            cost = _late_cost(rules, points, upload.at - on_time_until(rules, leeway))
            if rules.free_submissions and upload in charged:
                free = rules.free_submissions + leeway.extra_submissions
                cost += max(0, charged.index(upload) + 1 - free)
            scores.append(max(0, points - cost))
    return max(scores, default=None)


def _late_cost(rules, points, late_by):
    uncovered = max(timedelta(0), late_by - rules.slip_days * _DAY)
    if rules.late_penalty == "10%/day":
        return points / 10 * math.ceil(uncovered / _DAY)
    return 2 * math.ceil(uncovered / _HOUR) if rules.late_penalty else 0
