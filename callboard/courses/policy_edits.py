"""Changing an assignment's policy, one field at a time."""

from datetime import datetime, time, tzinfo
from itertools import pairwise
from typing import Any

from marshmallow import Schema, fields
from marshmallow.validate import OneOf, Range

from callboard.common import limits
from callboard.common.documents import Json, to_document
from callboard.common.errors import Invalid
from callboard.common.schemas import Flag, Text, about
from callboard.common.times import END_OF_DAY, parse_time, spell_time
from callboard.courses import assignments, course_settings, policy, repositories
from callboard.courses.policy import Dates, Penalty, Unit
from callboard.formats.autograders.spec import Counts
from callboard.formats.submissions import git_refs
from callboard.store import Store, insert_missing
from callboard.store.records.courses import Assignment

_TIMES = {"opens": time(0), "due": END_OF_DAY, "closes": END_OF_DAY}
_PENALTIES: dict[str, tuple[Unit, ...]] = {
    "late_penalty": ("day", "hour"),
    "extra_penalty": ("submission",),
}


def time_field(said: str) -> Text:
    return Text(allow_none=True, metadata=about(f"{said} With no offset, in the course's zone."))


def count_field(most: int, said: str, *, least: int = 0, **options: Any) -> fields.Integer:
    options = {"allow_none": True, "metadata": about(said), **options}
    return fields.Integer(strict=True, validate=Range(least, most), **options)


class PolicyChangesSchema(Schema):
    """What is left out stays as it is, and null removes a date, a penalty or a limit."""

    opens = time_field("No upload is taken before.")
    due = time_field("Work is late after it.")
    closes = time_field("No upload is taken after.")
    grace_seconds = count_field(limits.GRACE_SECONDS, "Added to both.", allow_none=False)
    late_penalty = Text(allow_none=True, metadata=about("Such as `10%/day` or `2 points/hour`."))
    slip_days = count_field(limits.SLIP_DAYS, "The most of the term's budget that it may take.")
    max_submissions = count_field(limits.QUOTA, "Of one student.", least=1)
    per_day = count_field(limits.QUOTA, "Of one student, in a calendar day.", least=1)
    free_submissions = count_field(limits.QUOTA, "Each further one costs `extra_penalty`.")
    extra_penalty = Text(allow_none=True, metadata=about("Such as `5%` or `5 points`."))
    counts = Text(validate=OneOf([each.value for each in Counts]))
    groups = Flag(metadata=about("An upload counts for its student's whole group."))
    published = Flag(metadata=about("Students see all but the hidden tests."))
    repository = Text(
        allow_none=True, metadata=about("Such as `https://git.example.edu/cs101/{student}.git`.")
    )
    branch = Text(allow_none=True, metadata=about("Null is each repository's default one."))
    folder = Text(allow_none=True, metadata=about("The part of a repository that is handed in."))


def edit(store: Store, course: str, name: str, changes: Json, *, now: datetime) -> Assignment:
    """Change only what is named, as `PolicyChangesSchema` loads it. Creates the assignment."""
    zone = course_settings.require_open(store, course).time_zone
    stored = {field: _as_stored(field, value, zone) for field, value in changes.items()}
    if stored.get("repository") is not None:
        typed = stored["repository"]
        stored["repository"] = repositories.checked_pattern(store.settings, course, typed)
    blank = assignments.record(course, name, {"student_pipeline": []}, now=now)
    while True:
        before = store.assignments.find_one({"_id": blank["_id"]})
        after: Assignment = {**(before or blank)}
        after["policy"] = after.get("policy", {}) | stored
        if not stored.keys().isdisjoint(_TIMES):
            check_order(policy.of(after).dates(), zone)
        if before is None:
            insert_missing(store.assignments, [blank])
            continue
        # Two edits at once must not leave dates that neither has checked.
        unchanged = {"_id": before["_id"], "policy": before.get("policy")}
        if store.assignments.update_one(
            unchanged, {"$set": {"policy": after["policy"]}}
        ).matched_count:
            return after


def publish(store: Store, course: str, name: str, published: bool, *, now: datetime) -> Assignment:
    assignments.get(store, course, name)
    return edit(store, course, name, {"published": published}, now=now)


def check_order(dates: Dates, zone: tzinfo) -> None:
    named = [(name, moment) for name, moment in vars(dates).items() if moment]
    for (first, earlier), (second, later) in pairwise(named):
        if later < earlier:
            raise Invalid(
                f"{second} ({spell_time(later, zone)}) would be before {first} "
                f"({spell_time(earlier, zone)}); change both at once"
            )


def read_time(field: str, text: str, zone: tzinfo) -> datetime:
    """A day alone opens at its start, and is due or closes at its end."""
    return parse_time(text, zone, _TIMES[field])


def _as_stored(field: str, value: Any, zone: tzinfo) -> Any:
    if value is not None and field in _TIMES:
        return read_time(field, value, zone)
    if value is not None and field in _PENALTIES:
        return to_document(Penalty.parse(value, _PENALTIES[field]))
    if value is not None and field == "branch":
        return git_refs.checked_branch(value)
    if value is not None and field == "folder":
        return repositories.checked_folder(value)
    return value
