"""What a verified launch does in the course that it is tied to."""

from datetime import datetime

from callboard.common.errors import Conflict, Forbidden, NotFound
from callboard.common.text import quoted
from callboard.courses import assignments, course_settings, roster_edits
from callboard.lti import accounts, columns, platforms, ties
from callboard.lti.accounts import Directory
from callboard.lti.claims import Launch
from callboard.protocol.roles import Role
from callboard.store import Store, insert_missing
from callboard.store.records.lti import Tie
from callboard.store.records.people import Enrolment

_TRIES = 3


def enter(store: Store, tie: Tie, launch: Launch, *, now: datetime) -> Enrolment:
    """Who it is on that course's roster. Someone new to it is added."""
    _check_link(store, tie, launch)
    person = _person(store, tie, launch, now)
    if launch.choosing and person["role"] == Role.STUDENT:
        raise Forbidden("only the course's staff can choose assignments")
    ties.follow(store, tie, launch)
    if launch.assignment and launch.column_url:
        columns.learn(store, tie, launch.assignment, launch.column_url, now=now)
    return person


def _check_link(store: Store, tie: Tie, launch: Launch) -> None:
    """Links are copied along with an LMS's course."""
    mend = "staff can mend the link by choosing its assignment again"
    if launch.choosing:
        return
    if launch.course not in ("", tie["course"]):
        raise Forbidden(
            f"this link was made for course {quoted(launch.course)}, and "
            f"{quoted(launch.title)} is tied to another; {mend}"
        )
    key = assignments.key(tie["course"], launch.assignment)
    if launch.assignment and not store.assignments.find_one({"_id": key}, ["_id"]):
        raise NotFound(f"the course has no assignment {quoted(launch.assignment)}; {mend}")


def _person(store: Store, tie: Tie, launch: Launch, now: datetime) -> Enrolment:
    """Each write is checked by reading again, since another launch may have come between."""
    course, member = tie["course"], launch.member
    issuer = platforms.get(store, tie["platform"])["issuer"]
    for _ in range(_TRIES):
        directory = Directory.around(store, course, member)
        person = directory.who_is(issuer, member)
        if person and tie["_id"] in person.get("lms_courses", ()):
            return person
        before = person or accounts.newcomer(course, member, now)
        after = roster_edits.changed(before, directory.details(before, issuer, member, tie["_id"]))
        if person:
            same = {"_id": person["_id"], "dropped_at": None, "lms_user": person.get("lms_user")}
            store.enrolments.update_one(same, roster_edits.update(person, after))
        else:
            course_settings.require_open(store, course)
            roster_edits.check_size(store.enrolments.count_documents({"course": course}) + 1)
            insert_missing(store.enrolments, [after])
    raise Conflict("the roster is changing; try again")
