"""A student asks for a branch, tag or commit. The request is stored, and that time counts."""

from contextlib import suppress
from datetime import datetime, timedelta

from pymongo.errors import DuplicateKeyError

from callboard.common import limits
from callboard.common.documents import pack
from callboard.common.errors import Conflict, RateLimited
from callboard.common.ids import digest
from callboard.common.messages import LookupDue, Outcome
from callboard.common.text import quoted
from callboard.courses import assignments, policy, repositories
from callboard.formats.submissions.git_refs import DEFAULT_BRANCH, checked_ref
from callboard.grading import autograders
from callboard.grading.admission import Admission
from callboard.grading.derivation import Facts
from callboard.grading.git import records
from callboard.protocol.fetch_states import PENDING
from callboard.settings import git_sources
from callboard.store import Store
from callboard.store.records.fetches import Fetch
from callboard.store.records.gradebook import Origin


def ask(
    store: Store,
    course: str,
    name: str,
    student: str,
    ref: str | None,
    idempotency_key: str | None = None,
    *,
    complete: bool = False,
    now: datetime,
) -> Outcome[Fetch]:
    """With no `ref` or `HEAD`, the assignment's branch. It holds a place in the quota."""
    assignment = assignments.get(store, course, name)
    autograders.of(assignment)
    if not (rules := policy.of(assignment)).repository:
        raise Conflict(f"assignment {quoted(name)} has no repository; hand in files instead")
    ref = checked_ref(ref or DEFAULT_BRANCH)
    if ref == DEFAULT_BRANCH:
        ref = rules.branch or ref
    admission = Admission(store, assignment, student, None, False, now, own=True)
    members, sender = admission.members, admission.members[0]
    url = repositories.address(rules.repository, sender.id, sender.enrolment)
    git_sources.check(url, course, store.settings.git_sources)
    origin = Origin.GIT if admission.origin is Origin.UPLOAD else admission.origin
    repeat = [digest(pack([course, name, sender.id, idempotency_key]))] if idempotency_key else []
    theirs = records.of_students(course, name, [each.id for each in members])
    while True:
        # Requests that count at the same time get the same number, and only one is stored.
        earlier = list(store.fetches.find(theirs | {"number": {"$gt": 0}}))
        if same := next((it for it in earlier if set(repeat) & set(it["turns"])), None):
            return Outcome(_if_for(ref, same), [])
        due = _first_due(admission.admitted())
        _check_rate(earlier, now)
        fetch = records.new(course, name, members, origin, ref, asked_at=now, due=due, now=now)
        fetch["number"] = number = max((it["number"] for it in earlier), default=0) + 1
        fetch["turns"] = [digest(pack([course, name, it, number])) for it in fetch["keys"]] + repeat
        fetch["url"], fetch["complete"] = url, complete
        with suppress(DuplicateKeyError):
            store.fetches.insert_one(fetch)
            return Outcome(fetch, [LookupDue(fetch["_id"])])


def _if_for(ref: str, first: Fetch) -> Fetch:
    if first["ref"] != ref:
        raise Conflict(f"that idempotency key was used to ask for {quoted(first['ref'])}")
    return first


def _first_due(members: list[Facts]) -> datetime | None:
    own = [facts.policy.on_time_until(facts.extension) for facts in members]
    return min(filter(None, own), default=None)


def _check_rate(earlier: list[Fetch], now: datetime) -> None:
    """A refused request uses no quota, but it does cost control a fetch."""
    if sum(it["state"] in PENDING for it in earlier) >= limits.GIT_PENDING:
        raise RateLimited(
            f"{limits.GIT_PENDING} requests are still being fetched; wait, or hand in files", 60
        )
    if sum(it["asked_at"] > now - timedelta(hours=1) for it in earlier) >= limits.GIT_HOURLY:
        raise RateLimited(
            f"the limit is {limits.GIT_HOURLY} requests an hour; wait, or hand in files", 60
        )
