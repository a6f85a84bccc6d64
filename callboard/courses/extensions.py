"""More time, or more submissions, for a student or a group: before the deadline or after it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo

from pymongo.errors import DuplicateKeyError

from callboard.common.documents import pack
from callboard.common.errors import Conflict, Invalid, NotFound
from callboard.common.ids import digest
from callboard.common.text import quoted
from callboard.common.times import spell_time
from callboard.courses import (
    assignments,
    course_settings,
    policy,
    policy_edits,
    roster,
    roster_edits,
    students,
)
from callboard.courses.policy import Dates, Policy
from callboard.courses.students import Student
from callboard.formats.autograders.grades import Visibility
from callboard.store import Store
from callboard.store.records.gradebook import Extension


@dataclass(frozen=True)
class Grant:
    """What it leaves out stays as the student's last extension had it."""

    days: int | None = None  # after the assignment's own dates, at the same time of day
    opens: str | None = None  # these three as staff typed them
    due: str | None = None
    closes: str | None = None
    extra_submissions: int | None = None
    withdraw: bool = False


def grant(
    store: Store,
    course: str,
    assignment: str,
    asked: Grant,
    *,
    student: str | None = None,
    group: str | None = None,
    reason: str,
    by: str,
    now: datetime,
) -> list[Extension]:
    """Gives one for the student, or one for each present member of the group."""
    zone = course_settings.require_open(store, course).time_zone
    rules = policy.of(assignments.get(store, course, assignment))
    dates = _dates(asked, rules, zone)
    group = group and roster_edits.group_spelling(store, course, group)

    def extend(whose: Student) -> Extension | None:
        earlier = students.records_of(store, store.extensions, course, assignment, whose)
        if asked.withdraw and not newest(earlier):
            return None
        before = None if asked.withdraw else newest(earlier)
        extra = asked.extra_submissions
        extension: Extension = {
            **students.decision(
                store, store.extensions, course, assignment, whose, reason=reason, by=by, now=now
            ),
            "opens": dates.opens or (before["opens"] if before else None),
            "due": dates.due or (before["due"] if before else None),
            # A new due date moves the close anew.
            "closes": dates.closes or (before["closes"] if before and not dates.due else None),
            "extra_submissions": (before["extra_submissions"] if before else 0)
            if extra is None
            else extra,
            "group": group or "",
            "time_zone": zone.key,
            "turn": digest(pack([course, assignment, whose.id, earlier and earlier[-1]["_id"]])),
        }
        try:
            store.extensions.insert_one(extension)
        except DuplicateKeyError:  # another came first, and what that gave must be kept
            return extend(whose)
        return extension

    granted = list(filter(None, map(extend, _named(store, course, student, group))))
    if not granted:
        raise Conflict(f"{quoted(student or group or '')} has no extension to withdraw")
    return granted


def _named(store: Store, course: str, student: str | None, group: str | None) -> list[Student]:
    if student and not group:
        return [students.resolve(store, course, student)]
    if student or not group:
        raise Invalid("name either a student or a group")
    if not (members := roster.group_members(store, course, group)):
        raise NotFound(f"course {quoted(course)} has no group {quoted(group)}")
    return list(map(Student.enrolled, members))


def _dates(asked: Grant, rules: Policy, zone: tzinfo) -> Dates:
    if (asked == Grant(withdraw=asked.withdraw)) != asked.withdraw:
        raise Invalid("either give days, a date or extra submissions, or withdraw the extension")
    typed = {name: text for name in vars(Dates()) if (text := getattr(asked, name))}
    given = {name: policy_edits.read_time(name, text, zone) for name, text in typed.items()}
    if asked.days:
        if asked.due:
            raise Invalid("give either days or a due date")
        if not (rules.due or rules.closes):
            raise Conflict("the assignment has no deadline to extend")
        for name, moment in (("due", rules.due), ("closes", rules.closes)):
            if moment:
                later = moment.astimezone(zone) + timedelta(days=asked.days)
                given.setdefault(name, later.astimezone(UTC))
    for name, moment in given.items():
        _check_widens(name, moment, rules, zone)
    policy_edits.check_order(Dates(**given), zone)
    return Dates(**given)


def _check_widens(name: str, moment: datetime, rules: Policy, zone: tzinfo) -> None:
    usual = rules.opens if name == "opens" else getattr(rules, name) or rules.due or rules.closes
    if usual is None:
        raise Conflict(f"the assignment has no date `{name}` to extend")
    if moment > usual if name == "opens" else moment < usual:
        raise Invalid(
            f"{name} at {spell_time(moment, zone)} would give less time than the assignment's "
            f"own {spell_time(usual, zone)}"
        )


def newest(decisions: Sequence[Extension]) -> Extension | None:
    """The one in force, of one student's in order."""
    if not decisions:
        return None
    last = decisions[-1]
    return (
        last
        if last["opens"] or last["due"] or last["closes"] or last["extra_submissions"]
        else None
    )


def of(store: Store, course: str, assignment: str, student: Student) -> Extension | None:
    return newest(students.records_of(store, store.extensions, course, assignment, student))


def history(store: Store, course: str, assignment: str, student: str | None) -> list[Extension]:
    """Every grant and withdrawal, newest first. With no `student`, everyone's."""
    return students.decisions(store, store.extensions, course, assignment, student)


def in_force(store: Store, course: str, assignment: str) -> list[Extension]:
    """Everyone's, whether or not its time has run out."""
    theirs = {"course": course, "assignment": assignment}
    decisions = list(store.extensions.find(theirs, sort=[("_id", 1)]))
    meant = students.owners(store, course, {each["key"] for each in decisions}) if decisions else {}
    last = {
        meant[each["key"]]["id"] if each["key"] in meant else each["student"]: each
        for each in decisions
    }
    return [each for each in last.values() if newest([each])]


def shown(store: Store, course: str, assignment: str, now: datetime) -> set[Visibility]:
    """What students may see by now."""
    rules = policy.of(assignments.get(store, course, assignment))
    return shown_under(store, course, assignment, rules, now)


def shown_under(
    store: Store, course: str, assignment: str, rules: Policy, now: datetime
) -> set[Visibility]:
    """Extensions are read only if they could hold something back."""
    at_most = rules.shown([], now)
    if rules.published or Visibility.AFTER_DUE_DATE not in at_most:
        return at_most
    return rules.shown(in_force(store, course, assignment), now)
