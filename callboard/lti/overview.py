"""How a course stands with its LMS: what has not arrived, and why."""

from typing import TypedDict

from callboard.common import limits
from callboard.common.wording import counted
from callboard.courses import roster
from callboard.lti import accounts, columns, scores, ties
from callboard.protocol.lti import ScoreState
from callboard.store import Query, Store
from callboard.store.records.lti import Tie


class TieInBrief(TypedDict):
    id: str
    platform: str
    title: str
    assignments: list[str]  # those that have a column in its gradebook
    trouble: str | None


class Overview(TypedDict):
    ties: list[TieInBrief]
    waiting: int  # scores, like the next two
    failing: int
    arrived: int
    unlinked: int  # students whom the LMS has not named, so that their grades can't be sent
    unlinked_ids: list[str]  # the first of them


def of_course(store: Store, course: str) -> Overview:
    tied, tally = ties.of_course(store, course), scores.tally(store, course)
    unlinked = _unlinked(store, course)
    first = store.enrolments.find(unlinked, ["id"], sort=[("_id", 1)], limit=limits.PAGE_ITEMS)
    return {
        "ties": [_in_brief(store, tie) for tie in tied],
        "waiting": tally[ScoreState.WAITING],
        "failing": tally[ScoreState.FAILING],
        "arrived": tally[ScoreState.ARRIVED],
        "unlinked": store.enrolments.count_documents(unlinked) if tied else 0,
        "unlinked_ids": [person["id"] for person in first] if tied else [],
    }


def trouble(store: Store, tie: Tie) -> str | None:
    """The worst that keeps its grades from arriving."""
    its = {"course": tie["course"], "tie": tie["_id"]}
    if failing := store.lti_scores.find_one(its | {"state": ScoreState.FAILING}):
        count = store.lti_scores.count_documents(its | scores.NOT_ARRIVED)
        return f"{counted(count, 'grade')} did not arrive: {failing['error']}"
    if tie["columns_error"]:
        return f"its gradebook's columns can't be listed: {tie['columns_error']}"
    has_columns = store.lti_columns.find_one({"tie": tie["_id"]}, ["_id"])
    if has_columns and (count := store.enrolments.count_documents(_unlinked(store, tie["course"]))):
        return f"no grade is sent for {counted(count, 'student')} with no account linked"
    return None


def _unlinked(store: Store, course: str) -> Query:
    return roster.STUDENTS.query(store, course) | accounts.UNLINKED


def _in_brief(store: Store, tie: Tie) -> TieInBrief:
    return {
        "id": tie["_id"],
        "platform": tie["platform"],
        "title": tie["title"],
        "assignments": sorted({it["assignment"] for it in columns.of_tie(store, tie["_id"])}),
        "trouble": tie["trouble"],
    }
