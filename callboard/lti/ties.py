"""Which course here an LMS's course stands for."""

from datetime import datetime

from callboard.access import courses
from callboard.access.tokens import Caller
from callboard.common import limits
from callboard.common.errors import Conflict, Forbidden, NotFound, TooLarge
from callboard.common.text import quoted
from callboard.courses import course_settings
from callboard.lti.accounts import UNLINKING
from callboard.lti.claims import Launch
from callboard.protocol.roles import Role
from callboard.store import Store, insert_missing
from callboard.store.records.lti import Tie


def find(store: Store, launch: Launch) -> Tie | None:
    return store.lti_ties.find_one({"_id": launch.tie})


def of_course(store: Store, course: str) -> list[Tie]:
    courses.get(store, course)
    return list(store.lti_ties.find({"course": course}, sort=[("_id", 1)]))


def required(store: Store, course: str) -> list[Tie]:
    if found := of_course(store, course):
        return found
    raise Conflict(
        f"course {quoted(course)} is tied to no LMS; open Callboard from the LMS's course to tie it"
    )


def require_instructor(launch: Launch) -> None:
    if launch.member.role != Role.INSTRUCTOR:
        raise Forbidden(
            f"{quoted(launch.title)} is not tied to a course in Callboard; "
            "its instructor ties it by opening this link"
        )


def tie(store: Store, launch: Launch, caller: Caller, course: str, *, now: datetime) -> Tie:
    """The launch shows that they are an instructor there, and `caller` that they are here."""
    require_instructor(launch)
    caller.require_instructor(course)
    course_settings.require_open(store, course)
    if len(of_course(store, course)) >= limits.LTI_TIES:
        raise TooLarge(f"a course can be tied to at most {limits.LTI_TIES} courses of an LMS")
    insert_missing(store.lti_ties, [_new(launch, course, now)])
    made = find(store, launch)
    if made is None or made["course"] != course:
        raise Conflict(f"{quoted(launch.title)} is already tied to another course")
    return made


def _new(launch: Launch, course: str, now: datetime) -> Tie:
    return {
        "_id": launch.tie,
        "course": course,
        "platform": launch.platform,
        "context": launch.context,
        "title": launch.title,
        "members_url": launch.members_url,
        "columns_url": launch.columns_url,
        "tied_at": now,
        "due_at": now,
        "lease": None,
        "failures": 0,
        "columns_due_at": now,
        "columns_error": None,
        "marks": {},
        "derived_at": now,
        "trouble": None,
    }


def follow(store: Store, tie: Tie, launch: Launch) -> None:
    """Not every launch names the services, and an LMS may turn them on later."""
    said = {it: getattr(launch, it) for it in ("title", "members_url", "columns_url")}
    if news := {name: value for name, value in said.items() if value and value != tie.get(name)}:
        store.lti_ties.update_one({"_id": tie["_id"]}, {"$set": news})


def untie(store: Store, course: str, tie_id: str) -> None:
    """Launches are refused and no more is sent. The LMS keeps its grades, and we our roster."""
    if tie_id not in [each["_id"] for each in of_course(store, course)]:
        raise NotFound(f"course {quoted(course)} has no tie {quoted(tie_id)}")
    theirs = {"course": course, "lms_courses": tie_id}
    store.enrolments.update_many(theirs, {"$pull": {"lms_courses": tie_id}})
    store.enrolments.update_many({"course": course, "lms_courses": {"$size": 0}}, UNLINKING)
    store.lti_ties.delete_one({"_id": tie_id})
    forget(store, tie_id)


def forget(store: Store, tie_id: str) -> None:
    store.lti_columns.delete_many({"tie": tie_id})
    store.lti_scores.delete_many({"tie": tie_id})
