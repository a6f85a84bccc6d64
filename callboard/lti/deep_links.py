"""Putting assignments into an LMS's course, each with a column in its gradebook."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.errors import Invalid
from callboard.common.text import listed
from callboard.courses.policy import Policy
from callboard.grading.terms import Term
from callboard.lti import addresses, columns, platforms
from callboard.lti.claims import Launch
from callboard.protocol.lti import SPEC
from callboard.store import Store

_TIME_TO_SAVE = timedelta(seconds=30)  # the LMS makes the column when staff save its form


@dataclass(frozen=True)
class Choice:
    name: str
    policy: Policy
    points: float | None  # where the autograder's maximum is known


def choices(store: Store, course: str) -> list[Choice]:
    term = Term(store, course)
    return [Choice(it.name, it.policy, term.max_score(it)) for it in term.columns]


def answer(
    store: Store,
    launch: Launch,
    course: str,
    points: Mapping[str, float],
    launch_url: str,
    *,
    now: datetime,
) -> str:
    """The signed token that the browser takes to the LMS. `points` are by chosen assignment."""
    assert launch.choosing
    platform = platforms.get(store, launch.platform)
    addresses.allowed(platform, launch.choosing.deep_link_return_url)
    offered = {it.name: it.policy for it in choices(store, course)}
    if unknown := points.keys() - offered.keys():
        raise Invalid(f"the course has no assignment {listed(unknown)}")
    if len(points) > 1 and not launch.choosing.takes_several:
        raise Invalid("the LMS takes only one assignment here")
    if not all(0 < each <= limits.POINTS for each in points.values()):
        raise Invalid(f"points must be above 0, and at most {limits.POINTS}")
    from pylti1p3.deep_link import DeepLink  # slow to import

    from callboard.lti import connections

    asked: Any = {"data": launch.choosing.data}
    link = DeepLink(connections.registration(store, platform), launch.deployment, asked)
    # The library's own items can have no dates.
    items = [_item(course, name, offered[name], each, launch_url) for name, each in points.items()]
    message = link.get_message_jwt([]) | {f"{SPEC}/lti-dl/claim/content_items": items}
    columns.list_soon(store, launch.tie, now + _TIME_TO_SAVE)
    return str(link.encode_jwt({name: it for name, it in message.items() if it is not None}))


def _item(course: str, name: str, policy: Policy, points: float, launch_url: str) -> Json:
    """It never closes in the LMS, where that would shut out extensions and reading feedback."""
    item: Json = {
        "type": "ltiResourceLink",
        "title": name,
        "url": launch_url,
        "custom": {"callboard_course": course, "callboard_assignment": name},
        "window": {"targetName": "_blank"},
        "lineItem": {
            "label": name,
            "scoreMaximum": points,
            "resourceId": columns.resource_id(course, name),
        },
    }
    if policy.opens:
        item["available"] = {"startDateTime": policy.opens.isoformat()}
    if policy.due:
        item["submission"] = {"endDateTime": policy.due.isoformat()}
    return item
