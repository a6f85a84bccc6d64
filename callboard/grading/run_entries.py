"""What a run's roster keeps of a submission, from which its records and its job are made."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from itertools import chain, repeat

from callboard.courses import assignments, extensions, policy, students
from callboard.courses.policy import Dates
from callboard.courses.students import Student
from callboard.formats.submissions.records import Author, OwnDates, Submission
from callboard.grading import derivation, regrade_history
from callboard.grading.derivation import Facts, Graded
from callboard.grading.terms import Column
from callboard.store import Store, submission_records
from callboard.store.records.gradebook import FromGit, Origin, Receipt, SubmissionRecord
from callboard.store.records.runs import RosterEntry

_NOBODY = Author(id="", name="", email="")


def of_upload(
    submission: Submission,
    members: Sequence[Student],
    facts: Sequence[Facts],
    origin: Origin,
    from_git: FromGit,
    now: datetime,
) -> RosterEntry:
    """`facts` are the members', and the first member sent it."""
    rules = facts[0].policy
    due = rules.dates(facts[0].extension).due
    receipt: Receipt = {
        **submission_records.receipt(submission, None),
        **from_git,
        "origin": origin,
        "marked_late": False,
    }
    late = due is not None and now > due + rules.grace
    authors = _authors(submission, members)
    return _entry(submission | {"late": late, "students": authors}, facts, receipt, now)


def of_download(
    submission: Submission,
    members: Sequence[Student],
    facts: Sequence[Facts],
    column: Column,
    now: datetime,
) -> list[RosterEntry]:
    """The same file from the same download is the same submission, so its job is a regrade.

    Members who have joined its group since get a job of their own. It keeps the first time of
    receipt, so that it replaces nothing that they handed in later.
    """
    assert column.autograder is not None
    receipt = submission_records.receipt(submission, column.autograder["spec"]["due"])
    authors = _authors(submission, members)
    on_record = [_on_record(submission, theirs) for theirs in facts]
    places_by_job = defaultdict(list)
    for place, earlier in enumerate(on_record):
        places_by_job[earlier and earlier.submission["job"]].append(place)
    entries = []
    for places in places_by_job.values():
        part = submission | {"students": [authors[at] for at in places]}
        entry = _entry(part, [facts[at] for at in places], receipt, now)
        if earlier := on_record[places[0]]:
            _as_regrade(entry, earlier)
        elif teammates := next(filter(None, on_record), None):
            _received_with(entry, teammates.submission)
            entry["receipt"]["due"] = _text(teammates.submission["due_then"])
        entries.append(entry)
    return entries


def _as_regrade(entry: RosterEntry, earlier: Graded) -> None:
    del entry["receipt"]
    _received_with(entry, earlier.submission)
    rounds = map(regrade_history.round_of, earlier.gradings)
    entry["regrade"] = {"first_job": earlier.submission["job"], "round": max(rounds, default=0) + 1}
    if any(map(regrade_history.is_final, earlier.gradings)):
        entry["regrade"]["final"] = True


def _received_with(entry: RosterEntry, record: SubmissionRecord) -> None:
    entry["submission"]["received_at"] = record["received_at"].isoformat(timespec="milliseconds")


def renew_dates(store: Store, course: str, assignment: str, entries: list[RosterEntry]) -> None:
    """For a regrade, since the policy or an extension may have moved them."""
    if not (submissions := [entry["submission"] for entry in entries if "submission" in entry]):
        return
    rules = policy.of(assignments.get(store, course, assignment))
    senders = students.find_all(store, course, [it["students"][0]["id"] for it in submissions])
    cohort = students.Cohort(store, course, list(senders.values()))
    granted = cohort.read(store.extensions, [assignment])
    for submission in submissions:
        sender = senders[submission["students"][0]["id"]]
        submission["dates"] = _own(rules.dates(extensions.newest(granted[sender.id, assignment])))


def _own(dates: Dates) -> OwnDates:
    """For autograders that work out lateness themselves."""
    return {"opens": _text(dates.opens), "due": _text(dates.due), "closes": _text(dates.closes)}


def with_dates(submission: Submission, facts: Facts) -> Submission:
    return submission | {"dates": _own(facts.policy.dates(facts.extension))}


def _entry(
    submission: Submission, facts: Sequence[Facts], receipt: Receipt, now: datetime
) -> RosterEntry:
    received = with_dates(submission, facts[0])
    received["received_at"] = now.isoformat(timespec="milliseconds")
    received.pop("original", None)
    earlier = (it.submission["sequence"] for theirs in facts for it in theirs.submissions)
    receipt = receipt | {"due": _text(facts[0].policy.due), "sequence": max(earlier, default=0) + 1}
    return {"env": {}, "submission": received, "receipt": receipt}


def _authors(submission: Submission, members: Sequence[Student]) -> list[Author]:
    """A group's other members follow those whom the submission names."""
    return list(map(_author, members, chain(submission["students"], repeat(_NOBODY))))


def _author(member: Student, given: Author) -> Author:
    if (person := member.enrolment) is None:
        return given
    name, email = person["name"] or given["name"], person["email"] or given.get("email", "")
    return {"id": member.id, "name": name, "email": email}


def _on_record(submission: Submission, facts: Facts) -> Graded | None:
    newest_first = reversed(derivation.in_order(facts.submissions))
    return next((it for it in newest_first if is_same(submission, it.submission)), None)


def is_same(submission: Submission, record: SubmissionRecord) -> bool:
    source, file = submission.get("source"), submission["file"]
    # Deleting a member takes the name from their group's work, since it may be theirs.
    if not source or record["origin"] != Origin.DOWNLOAD or record["source"] not in (source, ""):
        return False
    # A mended autograder may want other names, and so have the same files tidied into another zip.
    if record["original"] and record["original"] == submission.get("original"):
        return True
    if file and record["file"]:
        return file["sha256"] == record["file"]["sha256"]
    return not (file or record["file"]) and bool(submission["problem"] and record["problem"])


def _text(moment: datetime | None) -> str | None:
    return moment.isoformat() if moment else None
