"""Sign-in links for a course's people, which its staff send out."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from callboard.access import links
from callboard.common import limits
from callboard.courses import course_settings, roster
from callboard.store import Store
from callboard.store.records.access import Maker


class Made(NamedTuple):
    items: list[links.Issued]
    kept: int  # how many students were passed over, since they have a link that works


def make(
    store: Store,
    course: str,
    site: str,
    people: Sequence[str] = (),
    *,
    replace: bool = False,
    seconds: float = limits.LINK_DEFAULT_SECONDS,
    maker: Maker | None,
    now: datetime,
) -> Made:
    """For the `people` who are named, or else for each student who has no link that works.

    So asking again after a late enrolment locks nobody out. With `replace`, all students get one.
    """
    course_settings.require_open(store, course)
    if people:
        named = (roster.enrolled(store, course, typed) for typed in people)
        wanted = everyone = list({each["_id"]: each for each in named}.values())
    else:
        everyone = list(roster.everyone(store, course))
        wanted = everyone if replace else links.lacking(store, everyone, now)
    made = links.make(store, wanted, site, seconds=seconds, maker=maker, now=now)
    return Made(made, len(everyone) - len(wanted))
