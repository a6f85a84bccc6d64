"""Making a course's roster match a file: a plain list, or whatever an LMS exported."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeVar

from pymongo import UpdateMany

from callboard.access import courses
from callboard.common import limits
from callboard.common.documents import pack
from callboard.common.errors import Conflict
from callboard.common.ids import digest
from callboard.common.text import folded, quoted
from callboard.courses import course_settings, roster, roster_edits
from callboard.courses.roster_edits import Details, Groups
from callboard.formats.gradebooks.roles import read_role
from callboard.formats.gradebooks.rosters import Lms, Member, Roster, read_roster
from callboard.protocol.roles import Role
from callboard.store import Store, insert_missing
from callboard.store.records.people import Enrolment

T = TypeVar("T")

_SHOWN_FIELDS = (
    *("name", "email", "role", "section", "group"),
    *("github", "canvas_id", "aliases", "lms_courses"),
)


@dataclass(frozen=True)
class Change:
    before: Enrolment
    after: Enrolment

    @property
    def differing(self) -> list[str]:
        return [name for name in _SHOWN_FIELDS if self.before.get(name) != self.after.get(name)]


@dataclass
class Plan:
    """What loading a file does."""

    added: list[Enrolment] = field(default_factory=list)
    returned: list[Change] = field(default_factory=list)  # they had dropped
    changed: list[Change] = field(default_factory=list)
    dropped: list[Enrolment] = field(default_factory=list)
    unchanged: int = 0
    notes: list[str] = field(default_factory=list)  # on rows that were passed over

    @property
    def is_empty(self) -> bool:
        return not (self.added or self.returned or self.changed or self.dropped)

    @property
    def fingerprint(self) -> str:
        """Tells one plan from another by whom it touches, and how."""
        returned, changed = ([it.after for it in some] for some in (self.returned, self.changed))
        kinds = self.added, returned, changed, self.dropped
        return digest(pack([[person["_id"] for person in kind] for kind in kinds]))

    def note(self, before: Enrolment, after: Enrolment) -> None:
        """Someone who is on the roster, and is listed again."""
        change = Change(before, after)
        if before["dropped_at"]:
            self.returned.append(change)
        elif change.differing:
            self.changed.append(change)
        else:
            self.unchanged += 1

    def drop_all_but(
        self, stored: Iterable[Enrolment], listed: Container[str], now: datetime
    ) -> None:
        """Staff are never dropped."""
        students = (it for it in stored if it["role"] == Role.STUDENT and not it["dropped_at"])
        self.dropped += [{**it, "dropped_at": now} for it in students if it["_id"] not in listed]


def preview(store: Store, course: str, data: bytes, *, keep: bool = False, now: datetime) -> Plan:
    """Students whom the file leaves out are dropped, unless `keep`. Staff never are."""
    courses.get(store, course)
    file = read_roster(data)
    stored = list(roster.everyone(store, course, roster.Filter(dropped=None)))
    plan = Plan(notes=[f"{_row(each)} is listed twice; the first counts" for each in file.repeated])
    matched = _match(file, stored)
    groups = Groups(person["group"] for person in stored if not person["dropped_at"])
    in_file = {folded(alias) for member in file.members for alias in member.aliases}
    for member in file.members:
        details = _details(member, file, groups)
        before = matched.get(member.student.id)
        if details is None:
            plan.notes.append(f"{_row(member)} is left out, as {quoted(member.role)}")
            matched.pop(member.student.id, None)
        elif before is None:
            new = roster_edits.blank(course, member.student.id, now)
            plan.added.append(roster_edits.changed(new, details))
        else:
            details["aliases"] = _aliases(before, details["aliases"], in_file)
            plan.note(before, roster_edits.changed(before, details))
    if not keep:
        plan.drop_all_but(stored, {person["_id"] for person in matched.values()}, now)
    roster_edits.check_size(len(stored) + len(plan.added))
    return plan


def load(
    store: Store,
    course: str,
    data: bytes,
    *,
    keep: bool = False,
    seen: str | None = None,
    now: datetime,
) -> Plan:
    """Do what `preview` shows. Cut short, it has dropped nobody too many, and can be run again.

    `seen` is the fingerprint of the plan that was confirmed.
    """
    course_settings.require_open(store, course)
    return carry_out(store, preview(store, course, data, keep=keep, now=now), seen=seen, now=now)


def carry_out(store: Store, plan: Plan, *, seen: str | None, now: datetime) -> Plan:
    if seen not in (None, plan.fingerprint) and not plan.is_empty:
        raise Conflict("the roster has changed since you saw the preview, so nothing was done")
    if plan.added:
        insert_missing(store.enrolments, plan.added)
    writes = [
        UpdateMany({"_id": it.before["_id"]}, roster_edits.update(it.before, it.after))
        for it in [*plan.returned, *plan.changed]
    ]
    if writes:
        store.enrolments.bulk_write(writes)
    gone = {"_id": {"$in": [person["_id"] for person in plan.dropped]}, "dropped_at": None}
    store.enrolments.update_many(gone, {"$set": {"dropped_at": now}})
    return plan


def _row(member: Member) -> str:
    return f"{quoted(member.student.id)} on line {member.row.line}"


def _aliases(before: Enrolment, given: list[str], in_file: set[str]) -> list[str]:
    """A file with fewer kinds of id takes none away, unless it gives one to someone else."""
    own = set(map(folded, given))
    kept = [
        each for each in before["aliases"] if folded(each) in own or folded(each) not in in_file
    ]
    new = [each for each in given if folded(each) not in before["keys"]]
    return [*kept, *new][-limits.PERSON_ALIASES :]


def _details(member: Member, file: Roster, groups: Groups) -> Details | None:
    """Only what the file says. `None` for an observer, and others who take no part."""
    student = member.student
    # Moodle numbers its participants anew for each assignment.
    apart = {student.email, member.lms_id}
    details: Details = {"aliases": [each for each in member.aliases if each not in apart]}
    if member.role:
        if (role := read_role(member.role, f"the roster, line {member.row.line}")) is None:
            return None
        details["role"] = role
    if student.name:
        details["name"] = student.name
    if student.email:
        details["email"] = student.email
    if member.github:
        details["github"] = member.github
    if file.lms is Lms.CANVAS:
        details["canvas_id"] = member.lms_id
    if file.has_sections:
        details["section"] = member.section[: limits.NAME_LENGTH]
    if file.has_groups:
        details["group"] = groups.spelling(member.group[: limits.NAME_LENGTH])
    return details


def _match(file: Roster, stored: list[Enrolment]) -> dict[str, Enrolment]:
    """Who each row is, by its id. Another export may call the same person by another.

    A number that is only an alias on both sides proves nothing: it may be the row's own.
    """
    is_canvas = file.lms is Lms.CANVAS
    ways: list[tuple[Callable[[Member], Iterable[str]], Callable[[Enrolment], Iterable[str]]]] = [
        (lambda it: [it.student.id], lambda it: [it["id"]]),
        (lambda it: [it.lms_id] if is_canvas else [], lambda it: [it["canvas_id"]]),
        (lambda it: [it.student.email] if "@" in it.student.email else [], _addresses),
        (lambda it: [_unpadded(it.student.id)], lambda it: map(_unpadded, it["keys"])),
        (lambda it: set(it.aliases) - {it.lms_id}, lambda it: [it["id"]]),
    ]
    matched: dict[str, Enrolment] = {}
    for of_row, of_person in ways:
        taken = {person["_id"] for person in matched.values()}
        rows = _unique((it for it in file.members if it.student.id not in matched), of_row)
        people = _unique((it for it in stored if it["_id"] not in taken), of_person)
        for shared in sorted(rows.keys() & people.keys()):
            row_id, person = rows[shared].student.id, people[shared]
            if row_id not in matched and person["_id"] not in taken:
                matched[row_id] = person
                taken.add(person["_id"])
    return matched


def _addresses(person: Enrolment) -> list[str]:
    return [each for each in person["keys"] if "@" in each]


def _unpadded(text: str) -> str:
    """Spreadsheets drop leading zeros."""
    return text.lstrip("0") if text.isdecimal() else text


def _unique(items: Iterable[T], keys_of: Callable[[T], Iterable[str]]) -> dict[str, T]:
    """By the keys that only one of them has."""
    found = defaultdict(list)
    for item in items:
        for key in set(map(folded, keys_of(item))) - {""}:
            found[key].append(item)
    return {key: each[0] for key, each in found.items() if len(each) == 1}
