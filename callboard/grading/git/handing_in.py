"""Making a submission of a fetch. It is dated when it was asked for, however long that took."""

from datetime import datetime
from functools import partial
from typing import IO

from callboard.common import limits
from callboard.common.errors import Invalid
from callboard.common.messages import Message
from callboard.common.wording import spell_seconds
from callboard.courses import assignments, students
from callboard.courses.students import Student
from callboard.formats.gradebooks import rosters
from callboard.formats.submissions.classes import one_submission
from callboard.grading import autograders, submitting, terms
from callboard.grading.admission import Admission
from callboard.grading.git import records, skipping
from callboard.grading.git.claims import Claim
from callboard.grading.terms import Column
from callboard.jobs import phases
from callboard.protocol.fetch_states import FetchState
from callboard.protocol.job_states import Phase
from callboard.store.records.fetches import Fetch
from callboard.store.records.gradebook import Origin


def finish_if_stored(claim: Claim) -> list[Message] | None:
    """A control may have died after it stored the run."""
    same = {"course": claim.fetch["course"], "idempotency_key": _run_key(claim.fetch)}
    if (run := claim.store.runs.find_one(same, ["_id"])) is None:
        return None
    messages = phases.advance(claim.store, run["_id"], now=claim.clock())
    _taken(claim, run["_id"])
    return messages


def awaits_earlier(claim: Claim) -> bool:
    """Whether a tip is needed depends on how its students' earlier fetches end."""
    fetch = claim.fetch
    if fetch["origin"] != Origin.DEADLINE:
        return False
    theirs = records.of_students(fetch["course"], fetch["assignment"], fetch["group"])
    earlier = {**theirs, **records.UNDER_WAY, "asked_at": {"$lt": fetch["asked_at"]}}
    return claim.store.fetches.find_one(earlier, ["_id"]) is not None


def members_or_skip(claim: Claim) -> list[Student]:
    """Whom it is to count for. If that is nobody, the fetch is ended."""
    store, fetch = claim.store, claim.fetch
    course, name = fetch["course"], fetch["assignment"]
    named = students.find_all(store, course, fetch["group"]).values()
    members = [it for it in named if not (it.enrolment and it.enrolment["dropped_at"])]
    skip = skipping.Skip("its student has dropped the course")
    if members and fetch["origin"] == Origin.DEADLINE:
        column = Column.of(assignments.get(store, course, name))
        theirs = store.fetches.find(records.of_students(course, name, fetch["group"]))
        earlier = {each["_id"]: each for each in theirs}
        facts = terms.facts(store, course, [column], members)
        skips = [skipping.of_tip(fetch, one, earlier) for (one,) in facts]
        members = [member for member, why in zip(members, skips, strict=True) if not why]
        skip = skips[0] or skip
    if not members:
        claim.end(FetchState.SKIPPED, skip.why, for_staff=skip.is_doubtful)
    return members


def submit(
    claim: Claim, members: list[Student], zipped: IO[bytes], notes: list[str]
) -> list[Message]:
    store, fetch, now = claim.store, claim.fetch, claim.clock()
    notes = [note[: limits.TEXT_LENGTH] for note in notes]
    claim.write(notes=notes)
    assignment = assignments.get(store, fetch["course"], fetch["assignment"])
    admission = Admission(store, assignment, members[0].id, _run_key(fetch), False, now)
    admission.resume(fetch, members)
    facts = admission.admitted()
    autograder = autograders.of(assignment)
    required = autograder.files if fetch.get("complete") and _can_be_mended(fetch, now) else []
    submission = one_submission(
        {"commit.zip": zipped},
        rosters.Student(members[0].id),
        autograder,
        partial(submitting.keep_zip, store, fetch["course"], required, now),
        fetch["asked_at"],
    )
    if submission["file"] is None:
        raise Invalid(submission["problem"])
    submission["source"] = f"{fetch['url']} at {fetch['commit']}"
    notes = [*_delay(fetch), *notes, *submission["notes"]]
    submission["notes"] = notes[: limits.SUBMISSION_NOTES]
    run_id, messages = submitting.start(store, assignment, admission, facts, submission, now=now)
    _taken(claim, run_id)
    return messages


def _can_be_mended(fetch: Fetch, now: datetime) -> bool:
    """Its student is still waiting to hear, and has time to ask again."""
    has_time = fetch["doubt_at"] is None or now + records.PROMPT < fetch["doubt_at"]
    return has_time and now <= fetch["asked_at"] + records.PROMPT and not fetch["insists"]


def _delay(fetch: Fetch) -> list[str]:
    if not (fetch["fixed_at"] and records.was_fixed_late(fetch)):
        return []
    delay = spell_seconds((fetch["fixed_at"] - fetch["asked_at"]).total_seconds())
    return [f"the commit was looked up {delay} late, so it may hold later pushes"]


def _run_key(fetch: Fetch) -> str:
    return f"fetch {fetch['_id']}"


def _taken(claim: Claim, run_id: str) -> None:
    job = phases.job_id(run_id, Phase.STUDENT, 0)
    claim.end(FetchState.TAKEN, "", for_staff=records.was_fixed_late(claim.fetch), job=job)
