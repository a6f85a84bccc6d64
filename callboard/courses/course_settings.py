"""A course's own settings: its time zone, its budget of slip days, and whether it is archived."""

import functools
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

from callboard.access import courses
from callboard.common import limits
from callboard.common.errors import Conflict, Invalid
from callboard.common.text import quoted
from callboard.store import Query, Store
from callboard.store.records.courses import Course

DEFAULT_ZONE = "UTC"


@dataclass(frozen=True)
class CourseSettings:
    time_zone: ZoneInfo  # of dates that are given without an offset, and of a quota's day
    slip_days: int  # each student's, for the whole term
    archived_at: datetime | None


def of(course: Course) -> CourseSettings:
    zone = ZoneInfo(course.get("time_zone", DEFAULT_ZONE))
    return CourseSettings(zone, course.get("slip_days", 0), course.get("archived_at"))


def get(store: Store, course: str) -> CourseSettings:
    return of(courses.get(store, course))


def require_open(store: Store, course: str) -> CourseSettings:
    """For every rule that changes a course's work or grades."""
    settings = get(store, course)
    if settings.archived_at:
        raise Conflict(
            f"course {quoted(course)} is archived; `callboard course unarchive` opens it again"
        )
    return settings


def create(store: Store, name: str, time_zone: str, *, now: datetime) -> Course:
    """A wrong zone is refused before the course is made."""
    zone = _zone_name(time_zone)
    courses.add(store, name, now=now)
    return edit(store, name, time_zone=zone)


def edit(
    store: Store, course: str, *, time_zone: str | None = None, slip_days: int | None = None
) -> Course:
    """Change only what is given. Dates that are stored stay the moments that they were."""
    changes: Query = {}
    if time_zone is not None:
        changes["time_zone"] = _zone_name(time_zone)
    if slip_days is not None:
        if not 0 <= slip_days <= limits.SLIP_DAYS:
            raise Invalid(f"slip days must be from 0 to {limits.SLIP_DAYS}")
        changes["slip_days"] = slip_days
    require_open(store, course)
    if changes:
        store.courses.update_one({"_id": course}, {"$set": changes})
    return courses.get(store, course)


def archive(store: Store, course: str, *, now: datetime) -> Course:
    """Everything can still be read and exported. Work that is under way finishes."""
    store.courses.update_one({"_id": course, "archived_at": None}, {"$set": {"archived_at": now}})
    return courses.get(store, course)


def unarchive(store: Store, course: str) -> Course:
    store.courses.update_one({"_id": course, "deleting": None}, {"$unset": {"archived_at": ""}})
    if (found := courses.get(store, course)).get("deleting"):
        raise Conflict(f"course {quoted(course)} is being deleted")
    return found


@functools.cache
def time_zones() -> list[str]:
    return sorted(available_timezones() - {"localtime"})  # which differs between servers


def _zone_name(typed: str) -> str:
    wanted = typed.strip().replace(" ", "_").casefold()
    for name in time_zones():
        if name.casefold() == wanted:
            return name
    raise Invalid(f"{quoted(typed)} is not a time zone; give one such as America/Chicago or UTC")
