"""An assignment's policy, and what it means for one student. Nothing here reads the store."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal, Self
from zoneinfo import ZoneInfo

from callboard.common import limits
from callboard.common.documents import from_document
from callboard.common.errors import Invalid
from callboard.common.text import quoted
from callboard.common.wording import spell_points
from callboard.courses import assignments
from callboard.formats.autograders import feedback
from callboard.formats.autograders.grades import Visibility
from callboard.formats.autograders.spec import Counts
from callboard.store.records.courses import Assignment
from callboard.store.records.gradebook import Extension

DAY = timedelta(days=1)
Unit = Literal["day", "hour", "submission"]

_UNITS: dict[str, Unit] = {"day": "day", "d": "day", "hour": "hour", "h": "hour"}
_UNITS["submission"] = "submission"
_PENALTY = re.compile(r"(\d*\.?\d+) *(%|points?|pts?)? *(?:(?:/|per |an? ) *([a-z]+))?")


@dataclass(frozen=True)
class Penalty:
    amount: float
    percent: bool  # of the raw score; otherwise points
    per: Unit

    @classmethod
    def parse(cls, text: str, units: tuple[Unit, ...]) -> Self:
        """`10%/day` or `2 points per hour`. With no unit, it is the first of `units`."""
        found = _PENALTY.fullmatch(text.strip().lower())
        per = found and _UNITS.get(found[3] or units[0])
        if not found or not per or per not in units:
            raise Invalid(
                f"{quoted(text)} is not a penalty; write 10%/{units[0]} or 2 points/{units[-1]}"
            )
        penalty = cls(float(found[1]), found[2] == "%", per)
        if penalty.amount > (100 if penalty.percent else limits.POINTS):
            raise Invalid(f"a penalty of {quoted(text)} is more than any score")
        return penalty

    def __str__(self) -> str:
        unit = "%" if self.percent else " point" if self.amount == 1 else " points"
        return f"{spell_points(self.amount)}{unit}/{self.per}"

    def cost(self, raw_score: float, units: int) -> float:
        each = max(raw_score, 0) * self.amount / 100 if self.percent else self.amount
        return each * units

    def units_in(self, span: timedelta) -> int:
        """The days or hours that were begun."""
        return max(0, math.ceil(span / (timedelta(hours=1) if self.per == "hour" else DAY)))


@dataclass(frozen=True)
class Dates:
    opens: datetime | None = None
    due: datetime | None = None
    closes: datetime | None = None


@dataclass(frozen=True)
class Policy:
    """With every default, all work is taken, none is late, and the latest counts."""

    opens: datetime | None = None
    due: datetime | None = None
    closes: datetime | None = None
    grace_seconds: int = 0  # added to `due` and to `closes`
    late_penalty: Penalty | None = None
    slip_days: int | None = None  # the most of the term's budget that it may take; None: any
    max_submissions: int | None = None
    per_day: int | None = None  # submissions in a calendar day of the course
    free_submissions: int | None = None  # each one after these costs `extra_penalty`
    extra_penalty: Penalty | None = None
    counts: Counts = Counts.LATEST
    groups: bool = False  # an upload counts for its student's whole group
    published: bool = False
    repository: str | None = None  # a pattern for the address of each student's
    branch: str | None = None  # None is each repository's default one
    folder: str | None = None  # the part of a repository that is handed in

    @property
    def grace(self) -> timedelta:
        return timedelta(seconds=self.grace_seconds)

    @property
    def has_quota(self) -> bool:
        return self.max_submissions is not None or self.per_day is not None

    @property
    def takes_slip_days(self) -> bool:
        return self.due is not None and self.late_penalty is not None and self.slip_days != 0

    def dates(self, extension: Extension | None = None) -> Dates:
        """One student's. An extension only ever widens the assignment's, wherever those move."""
        if extension is None:
            return Dates(self.opens, self.due, self.closes)
        opens = self.opens and min(self.opens, extension["opens"] or self.opens)
        due = self.due and max(self.due, extension["due"] or self.due)
        if self.closes is None:
            return Dates(opens, due, None)
        moved = self.closes
        if due and self.due:
            # Within one zone, these sums go by the clock and so keep the close's time of day.
            zone = ZoneInfo(extension.get("time_zone", "UTC"))
            shift = due.astimezone(zone) - self.due.astimezone(zone)
            moved = (self.closes.astimezone(zone) + shift).astimezone(UTC)
        closes = max(self.closes, extension["closes"] or moved, extension["due"] or self.closes)
        return Dates(opens, due, closes)

    def on_time_until(self, extension: Extension | None = None) -> datetime | None:
        """The last moment at which a student's work is not late."""
        due = self.dates(extension).due
        return due + self.grace if due else self.end_for(extension)

    def end_for(self, extension: Extension | None = None) -> datetime | None:
        """The last moment of a student's time: the close or, with none, the due date."""
        dates = self.dates(extension)
        if dates.closes:
            return dates.closes + self.grace
        return (
            dates.due
            and max(dates.due, (extension and extension["closes"]) or dates.due) + self.grace
        )

    def all_end_at(self, in_force: Iterable[Extension]) -> datetime | None:
        """When nobody's time runs any more."""
        return max(filter(None, map(self.end_for, [None, *in_force])), default=None)

    def shown(self, in_force: Iterable[Extension], now: datetime) -> set[Visibility]:
        """What students may see by now."""
        end = self.all_end_at(in_force)
        return feedback.released(end.isoformat() if end else None, now, published=self.published)


def of(assignment: Assignment) -> Policy:
    """What is stored. The autograder's own `due` and `counts` serve where that is silent."""
    autograder = assignments.config_of(assignment).get("autograder")
    spec = autograder["spec"] if autograder else {}
    due = spec.get("due") and datetime.fromisoformat(spec["due"])
    defaults = {"due": due, "counts": spec.get("counts", Counts.LATEST)}
    return from_document(defaults | assignment.get("policy", {}), Policy)
