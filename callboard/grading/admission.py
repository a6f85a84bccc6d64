"""Letting an upload in, so that dates and quotas hold however many come at once."""

from dataclasses import replace
from datetime import datetime
from itertools import count

from callboard.common.documents import pack
from callboard.common.errors import NotAccepted
from callboard.common.ids import digest
from callboard.common.text import quoted
from callboard.courses import course_settings, roster, students
from callboard.grading import quotas, terms
from callboard.grading.derivation import Facts
from callboard.grading.terms import Column
from callboard.protocol.roles import Role
from callboard.store import Store
from callboard.store.records.courses import Assignment
from callboard.store.records.fetches import Fetch
from callboard.store.records.gradebook import USING_QUOTA, FromGit, Origin
from callboard.store.records.runs import Turn


class Admission:
    """Whom an upload counts for, and whether it may be taken.

    Under a quota, its run names each member's next turn, and MongoDB stores only one run with any
    turn. So of uploads that counted at the same time one is stored, and the others count again.
    """

    def __init__(
        self,
        store: Store,
        assignment: Assignment,
        student: str | students.Student,  # as typed, or as just read from the roster
        key: str | None,
        force: bool,
        now: datetime,
        *,
        own: bool = False,
    ) -> None:
        self._own = own  # the student sent it, and reads the refusal
        self._store, self._course, self.key, self.at = store, assignment["course"], key, now
        self._column = Column.of(assignment)
        settings = (course_settings.get if own else course_settings.require_open)(
            store, self._course
        )
        if settings.archived_at:  # the usual refusal tells staff how to undo that
            raise NotAccepted(f"course {quoted(self._course)} is archived, and takes no more work")
        self._zone = settings.time_zone
        who = student
        if isinstance(who, str):
            who = students.resolve(store, self._course, who, active=True)
        self.members = [who]
        if who.enrolment and self._column.policy.groups:
            self.members = list(
                map(students.Student.enrolled, roster.group_of(store, who.enrolment))
            )
        is_staff = who.enrolment is not None and who.enrolment["role"] != Role.STUDENT
        self.origin = Origin.STAFF if force or is_staff else Origin.UPLOAD
        self.taken: set[str] = set()  # turns that others were found to have
        self.from_git: FromGit = {}

    def resume(self, fetch: Fetch, members: list[students.Student]) -> None:
        """For a commit that has come. It is judged at the time that it was asked for."""
        assert fetch["commit"] is not None
        self.members, self.origin, self.at = members, Origin(fetch["origin"]), fetch["asked_at"]
        self.from_git = {"commit": fetch["commit"], "fetch": fetch["_id"]}

    def admitted(self) -> list[Facts]:
        """Each member's facts. Raises `NotAccepted` unless all of them may hand in."""
        found = terms.attempts(self._store, self._course, self._column, self.members)
        if self.origin in USING_QUOTA and (why := self._refusal(found)) and not self._is_repeat():
            raise NotAccepted(f"assignment {quoted(self._column.name)} takes no work from {why}")
        return found

    def _refusal(self, found: list[Facts]) -> str | None:
        if self.from_git:  # it held a place, so it yields only to work that is stored
            stored = [replace(facts, awaited=()) for facts in found]
            why = quotas.group_refusal(stored, self._zone, self.at)
            return why and f"you: {why}"
        if self._own:
            why = quotas.own_refusal(found, self._zone, self.at)
            return why and f"you now: {why}"
        for member, facts in zip(self.members, found, strict=True):
            if why := quotas.allowance(facts, self._zone, self.at).refusal:
                return f"{quoted(member.id)} now: {why}"
        return None

    def _is_repeat(self) -> bool:
        """One that was taken, and is sent again because the reply was lost, gets that reply."""
        same = {"course": self._course, "idempotency_key": self.key}
        return self.key is not None and self._store.runs.find_one(same, ["_id"]) is not None

    def turns(self, found: list[Facts]) -> list[Turn]:
        if self.origin not in USING_QUOTA or not self._column.policy.has_quota:
            return []
        return list(map(self._next_turn, self.members, found))

    def _next_turn(self, member: students.Student, facts: Facts) -> Turn:
        before = sum(it.submission["origin"] in USING_QUOTA for it in facts.submissions)
        turns = (
            digest(pack([self._course, facts.assignment, member.id, n])) for n in count(before)
        )
        return {"id": next(turn for turn in turns if turn not in self.taken)}
