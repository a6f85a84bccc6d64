"""Control's two steps: look up which commit is meant, and then fetch its files.

The first is quick and has threads of its own, so no backlog of files gives anyone more time.
"""

import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from datetime import datetime, timedelta

from pymongo.errors import PyMongoError

from callboard.common import limits
from callboard.common.errors import CallboardError, Conflict, FilesMissing, Forbidden, Unavailable
from callboard.common.messages import FilesDue, LookupDue, Message
from callboard.courses import assignments, policy, repositories, students
from callboard.courses.policy import Policy
from callboard.formats.submissions import git_files, git_refs
from callboard.grading.git import handing_in, records
from callboard.grading.git.claims import IN_TURN, Claim, Clock
from callboard.processes import git
from callboard.protocol.fetch_states import FetchState
from callboard.settings import git_sources
from callboard.store import Store
from callboard.store.records.gradebook import Origin

log = logging.getLogger(__name__)

_WAIT_FOR_EARLIER = timedelta(seconds=3)


def sweep(store: Store, *, now: datetime) -> list[Message]:
    """As many as control has threads for. Each thread goes on until nothing is due."""
    if store.fetches.find_one({"due_at": {"$lte": now}}, ["_id"]) is None:
        return []

    def due(state: FetchState, most: int) -> list[str]:
        which = {"state": state, "due_at": {"$lte": now}}
        return [it["_id"] for it in store.fetches.find(which, ["_id"], sort=IN_TURN, limit=most)]

    lookups = map(LookupDue, due(FetchState.ASKED, limits.GIT_LOOKUPS))
    files = [] if _tips_wait(store, now) else due(FetchState.FIXED, limits.GIT_FETCHES)
    return [*lookups, *map(FilesDue, files)]


def _tips_wait(store: Store, now: datetime) -> bool:
    """Files leave the CPU and the host to a class's tips, until each has had its first try."""
    untried = {"state": FetchState.ASKED, "failures": 0, "due_at": {"$lte": now}}
    return store.fetches.find_one({**untried, "origin": Origin.DEADLINE}, ["_id"]) is not None


def look_up(store: Store, fetch_id: str, clock: Clock) -> Iterator[list[Message]]:
    """This fetch's commit, and then that of each other one that is due."""
    for claim in _claims(store, FetchState.ASKED, fetch_id, clock):
        yield _attempt(claim, _look_up)


def fetch_files(store: Store, fetch_id: str, clock: Clock) -> Iterator[list[Message]]:
    """Like `look_up`, for the files."""
    for claim in _claims(store, FetchState.FIXED, fetch_id, clock):
        yield _attempt(claim, _fetch_files)
        if _tips_wait(store, clock()):
            return


def _claims(store: Store, state: FetchState, first: str, clock: Clock) -> Iterator[Claim]:
    if claim := Claim.take(store, {"_id": first, "state": state}, clock):
        yield claim
    while claim := Claim.take(store, {"state": state}, clock):
        yield claim


def _attempt(claim: Claim, step: Callable[[Claim], list[Message]]) -> list[Message]:
    try:
        return step(claim)
    except Unavailable as error:
        claim.try_again(str(error))
    except CallboardError as error:
        claim.refuse(str(error), lacks_files=isinstance(error, FilesMissing))
    except PyMongoError:
        raise
    except Exception:  # or it would be tried for ever, and staff would never hear
        log.exception("fetch.crashed", extra={"fetch": claim.fetch["_id"]})
        claim.try_again("control failed on it; its log says why")
    return []


def _look_up(claim: Claim) -> list[Message]:
    fetch, rules = claim.fetch, _policy(claim)
    with _connected(claim, rules) as remote:
        refs = git_refs.list_refs(remote)
    now = claim.clock()
    fetch["commit"], fetch["fixed_at"] = refs.commit(fetch["ref"]), fetch["fixed_at"] or now
    claim.write(
        state=FetchState.FIXED,
        commit=fetch["commit"],
        fixed_at=fetch["fixed_at"],
        tip=refs.find(rules.branch or git_refs.DEFAULT_BRANCH),
        is_tip_late=now > fetch["asked_at"] + records.PROMPT,
        attend_at=now if records.was_fixed_late(fetch) else None,
        problem="",
        failures=0,
        due_at=now,
    )
    # A class's tips are left to the sweep, which spares control a message for each.
    return [] if fetch["origin"] == Origin.DEADLINE else [FilesDue(fetch["_id"])]


def _fetch_files(claim: Claim) -> list[Message]:
    fetch, rules = claim.fetch, _policy(claim)
    if (messages := handing_in.finish_if_stored(claim)) is not None:
        return messages
    if handing_in.awaits_earlier(claim):
        claim.write(due_at=claim.clock() + _WAIT_FOR_EARLIER)
        return []
    if not (members := handing_in.members_or_skip(claim)):
        return []
    assert fetch["commit"] is not None
    with tempfile.TemporaryFile() as zipped:
        with _connected(claim, rules) as remote:
            notes = git_files.write_zip(remote, fetch["commit"], rules.folder, zipped)
        return handing_in.submit(claim, members, zipped, notes)


def _policy(claim: Claim) -> Policy:
    return policy.of(assignments.get(claim.store, claim.fetch["course"], claim.fetch["assignment"]))


def _connected(claim: Claim, rules: Policy) -> AbstractContextManager[git.Git]:
    """By the pattern, the roster and the settings as they are now, so that a mended one helps."""
    fetch, settings = claim.fetch, claim.store.settings
    if not rules.repository:
        raise Conflict("the assignment no longer has a repository")
    whose = students.find(claim.store, fetch["course"], fetch["student"])
    url = repositories.address(rules.repository, whose.id, whose.enrolment)
    try:
        git_sources.check(url, fetch["course"], settings.git_sources)
    except Forbidden as error:  # the operator's to mend, and no fault of the student's
        raise Unavailable(str(error)) from None
    if url != fetch["url"]:
        fetch["url"] = url
        claim.write(url=url)
    login = git_sources.login_for(url, fetch["course"], settings.git_credentials)
    return git.connected(url, login, claim.renew)
