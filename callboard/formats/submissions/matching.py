"""Pairing what was handed in with the roster. Nobody on either side is dropped."""

import dataclasses
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC
from enum import StrEnum

from callboard.common import limits
from callboard.formats.gradebooks.lookup import Lookup
from callboard.formats.gradebooks.rosters import Lms, Member, Roster, Student
from callboard.formats.submissions.handins import Handin

_Found = tuple[list[Member], str]  # with a note for staff


class Fit(StrEnum):
    MATCHED = "matched"
    UNMATCHED = "unmatched"  # not on the roster; graded under the download's name for them
    DUPLICATE = "duplicate"  # a second submission of one student; graded under another id
    MISSING = "missing"


@dataclass(frozen=True)
class Match:
    students: list[Student]
    handin: Handin | None
    fit: Fit
    note: str = ""


def match(handins: list[Handin], roster: Roster | None) -> list[Match]:
    """Every hand-in once, and every student of the roster once."""
    lookup = Lookup(roster) if roster else None
    in_groups = lookup is not None and any(_is_moodle_group(it, lookup) for it in handins)
    found = [_identify(handin, roster, lookup, in_groups=in_groups) for handin in handins]
    matches = list(_without_duplicates(found))
    if roster and lookup:
        matches = _with_absent(matches, roster, lookup)
    return sorted(matches, key=lambda it: it.students[0].id.casefold())


def _is_moodle_group(handin: Handin, lookup: Lookup) -> bool:
    """Moodle numbers groups and participants apart, and a download holds only one kind."""
    name = handin.students[0].name
    return handin.lms is Lms.MOODLE and bool(lookup.by_group(name)) and not lookup.by_name(name)


def _identify(
    handin: Handin, roster: Roster | None, lookup: Lookup | None, *, in_groups: bool
) -> Match:
    if roster is None or lookup is None:
        return Match(handin.students, handin, Fit.MATCHED)
    students, notes, fit = [], [], Fit.UNMATCHED
    for student in handin.students:
        if in_groups and handin.lms is Lms.MOODLE:
            members, note = _group(student.name, lookup)
        else:
            members, note = _members(student, handin.lms, roster, lookup)
        students += [member.student for member in members] or [student]
        notes.append(note)
        fit = Fit.MATCHED if members else fit
    if fit is Fit.UNMATCHED:
        # An id that merely looks like a classmate's must not lead to that classmate's row.
        students = [_set_apart(it, handin) if lookup.by_id(it.id) else it for it in students]
    return Match(students, handin, fit, "; ".join(dict.fromkeys(filter(None, notes))))


def _members(student: Student, lms: Lms | None, roster: Roster, lookup: Lookup) -> _Found:
    """Whom the download means, and what staff should know about how that was decided."""
    members, note = next((way for way in _ways(student, lms, roster, lookup) if way[0]), ([], ""))
    if len(members) > 1:
        return [], "could be " + " or ".join(member.student.id for member in members[:5])
    return (members, note) if members else _group(student.name or student.id, lookup)


def _group(name: str, lookup: Lookup) -> _Found:
    group = lookup.by_group(name)
    return group, f"matched by group {group[0].group}" if group else "not on the roster"


def _ways(student: Student, lms: Lms | None, roster: Roster, lookup: Lookup) -> Iterator[_Found]:
    """Who could be meant, the surest first."""
    name = student.name or student.id
    if lms in (Lms.CANVAS, Lms.MOODLE) and lms is roster.lms:
        # The LMS's own id is the last word: a namesake who dropped the course gets nobody's grade.
        yield lookup.by_lms_id(student.id), ""
    elif lms is Lms.CLASSROOM:
        yield lookup.by_github(student.id), ""
        yield lookup.by_id(student.id), "matched by part of its name"
    elif lms in (Lms.BLACKBOARD, Lms.AUTOLAB):
        yield lookup.by_id(student.id), ""
        yield lookup.by_id(student.id.partition("@")[0]), "matched by part of its name"
    elif lms is Lms.BRIGHTSPACE:
        # Its number is on no roster. Some sites put a username or an id before the name.
        yield lookup.by_name(name), ""
        first, _, rest = name.partition(" ")
        if rest.startswith("- "):
            yield lookup.by_id(first), ""
        namesakes = lookup.by_name(rest)
        yield [member for member in lookup.by_id(first) if member in namesakes], ""
        yield lookup.by_name(name.rpartition(" - ")[2]), "matched by name"
    else:
        yield lookup.by_id(student.id) or lookup.by_id(student.email), ""
        yield lookup.by_name(name), "matched by name"
        if not student.name and not lookup.by_group(name):
            words = re.split(r"[-_\s]+", student.id)
            in_part = {it.student.id: it for word in words for it in lookup.by_id(word)}
            yield list(in_part.values()), "matched by part of its name"


def _without_duplicates(matches: list[Match]) -> Iterator[Match]:
    """One with files counts first, then an exact match, the newest, and the first by name."""

    def precedence(it: Match) -> tuple[bool, bool, float]:
        assert it.handin is not None
        when = it.handin.submitted_at
        # With a zone, even the year 1 has a timestamp.
        seconds = when.replace(tzinfo=when.tzinfo or UTC).timestamp() if when else 0
        return not it.handin.files, bool(it.note), -seconds

    counted: dict[str, str] = {}
    for it in sorted(matches, key=precedence):
        assert it.handin is not None
        new = list({one.id: one for one in it.students if one.id not in counted}.values())
        if new:
            counted.update(dict.fromkeys((student.id for student in new), it.handin.source))
            yield dataclasses.replace(it, students=new)
        else:
            first = it.students[0]
            note = f"another submission of {first.id}; {counted[first.id]} counts"
            yield Match([_set_apart(first, it.handin)], it.handin, Fit.DUPLICATE, note)


def duplicate_of(note: str) -> str | None:
    """Whose submission it is, if this is the note of one that was set apart as their second."""
    found = re.match(r"another submission of (.+?); ", note)
    return found[1] if found else None


def _set_apart(student: Student, handin: Handin) -> Student:
    return Student(f"{student.id} ({handin.source})"[-limits.NAME_LENGTH :], student.name)


def _with_absent(matches: list[Match], roster: Roster, lookup: Lookup) -> list[Match]:
    """An LMS lists a group's work under one member, with the group's name. The others share it."""
    absent = {member.student.id: member.student for member in roster.members}
    for it in matches:
        for student in it.students:
            absent.pop(student.id, None)
    for it in matches:
        if it.handin and it.handin.lms and it.fit is Fit.MATCHED:
            group = [member.student for member in lookup.by_group(it.handin.students[0].name)]
            if it.students[0] in group:
                it.students.extend(absent.pop(one.id) for one in group if one.id in absent)
    return matches + [Match([student], None, Fit.MISSING) for student in absent.values()]
