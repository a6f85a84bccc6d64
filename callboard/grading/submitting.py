"""Taking in work: one student's upload, or a class's download."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime, tzinfo
from functools import partial
from typing import IO

from callboard.common import limits
from callboard.common.errors import FilesMissing, Invalid, NotFound
from callboard.common.messages import Message, Outcome
from callboard.common.text import listed, quoted
from callboard.courses import assignments, course_files, course_settings, roster, students
from callboard.formats.gradebooks import rosters
from callboard.formats.submissions import contents
from callboard.formats.submissions.classes import Class, Preview, one_submission, open_class
from callboard.formats.submissions.records import Submission
from callboard.grading import autograders, run_entries, student_work, terms
from callboard.grading.admission import Admission
from callboard.grading.derivation import Facts
from callboard.grading.terms import Column
from callboard.jobs import phases, priorities, runs
from callboard.jobs.runs import RunRequest
from callboard.protocol.file_refs import FileRef
from callboard.protocol.job_states import Phase
from callboard.store import Store, files
from callboard.store.records.courses import Assignment
from callboard.store.records.runs import RosterEntry, Run

_STUDENTS_AT_ONCE = 200
_Work = tuple[Submission, list[students.Student]]  # with all whom it counts for


def submit_one(
    store: Store,
    course: str,
    name: str,
    student: rosters.Student,
    uploads: Mapping[str, IO[bytes]],
    idempotency_key: str | None,
    *,
    force: bool = False,
    now: datetime,
) -> Outcome[str]:
    """Grade what one student uploaded, by file name. Gives the run's id.

    The dates and the quota bind everyone but the roster's staff, and those whom staff `force` in.
    """
    assignment = assignments.get(store, course, name)
    autograders.of(assignment)
    upload = Admission(store, assignment, student.id, idempotency_key, force, now)
    return take(store, assignment, upload, student, uploads, now=now)


def take(
    store: Store,
    assignment: Assignment,
    upload: Admission,
    student: rosters.Student,
    uploads: Mapping[str, IO[bytes]],
    *,
    complete: bool = False,
    now: datetime,
) -> Outcome[str]:
    """With `complete`, work that lacks a file which the autograder expects is refused."""
    autograder = autograders.of(assignment)
    facts = upload.admitted()  # before its files are stored
    required = autograder.files if complete else []
    keep = partial(keep_zip, store, assignment["course"], required, now)
    submission = one_submission(uploads, student, autograder, keep, now)
    if submission["file"] is None:
        raise Invalid(submission["problem"])
    return start(store, assignment, upload, facts, submission, now=now)


def start(
    store: Store,
    assignment: Assignment,
    upload: Admission,
    facts: list[Facts],
    submission: Submission,
    *,
    now: datetime,
) -> Outcome[str]:
    """Store the run of a submission that was admitted with these `facts`. Gives its id.

    A repeat's file is removed at once, since no date or quota limits how often one may be sent.
    """
    file = submission["file"]
    assert file is not None
    messages: list[Message] = []
    while True:
        entry = run_entries.of_upload(
            submission, upload.members, facts, upload.origin, upload.from_git, upload.at
        )
        entry["submission"]["previous"] = student_work.earlier_submissions(store, facts[0])
        run = _new_run(assignment, [submission], [entry], upload.key, now)
        if turns := upload.turns(facts):
            run["turns"] = turns
        try:
            run_id, started = runs.start(store, run, now=now)
        except runs.TurnTaken as taken:
            # Record the other upload, whose own process may have died, and count again.
            messages += phases.advance(store, taken.run["_id"], now=now)
            upload.taken.update(turn["id"] for turn in taken.run["turns"])
            facts = upload.admitted()
        except runs.KeyReused:
            files.remove(store, file["id"])
            raise
        else:
            if run_id != run["_id"]:
                files.remove(store, file["id"])
            return Outcome(run_id, messages + started)


def keep_zip(
    store: Store, course: str, required: list[str], now: datetime, zipped: IO[bytes]
) -> FileRef:
    inside, missing = contents.of(zipped, required)
    if missing:
        verb = "is" if len(missing) == 1 else "are"
        raise FilesMissing(f"{listed(missing)} {verb} missing, so nothing was handed in")
    owner, chunks, most = files.course_owner(course), files.chunks_of(zipped), limits.DOWNLOAD_BYTES
    return files.put(store, owner, chunks, max_bytes=most, contents=inside, now=now)


def read_download(
    store: Store, course: str, name: str, download_id: str, roster_id: str | None, *, now: datetime
) -> list[Submission]:
    """Store each submission of a stored LMS download as a file of its own."""
    keep = autograders.keeper(store, course, now)
    with _open_download(store, course, name, download_id, roster_id) as found:
        return [found.submission(it, keep) for it in found.matches]


def preview_download(
    store: Store, course: str, name: str, download_id: str, roster_id: str | None
) -> list[Preview]:
    with _open_download(store, course, name, download_id, roster_id) as found:
        return list(map(found.preview, found.matches))


def _open_download(
    store: Store, course: str, name: str, download_id: str, roster_id: str | None
) -> AbstractContextManager[Class]:
    """With no roster file, it is matched with the course's own roster."""
    autograder = autograders.of(assignments.get(store, course, name))
    if roster_id is None:
        known = roster.for_matching(store, course)
    else:
        known = rosters.read_roster(course_files.read_table(store, course, roster_id))
    download = course_files.open_file(store, course, download_id)
    return open_class(download, "the download", known, autograder, _zone(store, course))


def _zone(store: Store, course: str) -> tzinfo | None:
    """The course's, if it has named one."""
    zone = course_settings.get(store, course).time_zone
    return None if zone.key == "UTC" else zone


def submit_class(
    store: Store,
    course: str,
    name: str,
    submissions: list[Submission],
    idempotency_key: str | None,
    *,
    skip_unknown: bool = False,
    now: datetime,
) -> Outcome[str]:
    """Start a run with a job for each submission. Gives the run's id.

    One that is on record from the same download is graded again, and keeps its time of receipt.
    """
    assignment = assignments.get(store, course, name)
    autograders.of(assignment)
    course_settings.require_open(store, course)
    stored = [
        it | {"file": it["file"] and course_files.get(store, course, it["file"]["id"])}
        for it in submissions
    ]
    whose = _with_students(store, course, stored, skip_unknown)
    column, entries = Column.of(assignment), []
    if column.policy.groups:
        whose = _shared_with_groups(store, course, name, whose)
    for start in range(0, len(whose), _STUDENTS_AT_ONCE):
        some = whose[start : start + _STUDENTS_AT_ONCE]
        everyone = [member for _, members in some for member in members]
        facts = iter(terms.facts(store, course, [column], everyone))
        for submission, members in some:
            theirs = [next(facts)[0] for _ in members]
            entries += run_entries.of_download(submission, members, theirs, column, now)
    sent = [entry["submission"] for entry in entries]
    run_id, messages = runs.start(
        store, _new_run(assignment, sent, entries, idempotency_key, now), now=now
    )
    # If nobody handed anything in, no job's end will ever move the run on.
    return Outcome(run_id, messages + phases.advance(store, run_id, now=now))


def _with_students(
    store: Store, course: str, submissions: list[Submission], skip_unknown: bool
) -> list[_Work]:
    """With a roster, work from anyone who is not on it is refused, or else left out."""
    ids = [author["id"] for it in submissions for author in it["students"]]
    named, has_roster = students.find_all(store, course, ids), roster.exists(store, course)
    kept = []
    unknown: set[str] = set()
    for submission in submissions:
        members = [named[author["id"]] for author in submission["students"]]
        known = [each for each in members if each.enrolment or not has_roster]
        if submission["file"] or submission["problem"]:
            unknown.update(each.id for each in members if each not in known)
        if known:
            authors = [it for it in submission["students"] if named[it["id"]] in known]
            kept.append((submission | {"students": authors}, known))
    if unknown and not (skip_unknown and kept):
        raise NotFound(
            f"the roster of course {quoted(course)} lacks {listed(unknown)}, so nothing was "
            "graded; add them, or leave them out with --skip-unknown"
        )
    times = Counter(member.id for _, members in kept for member in members)
    if repeated := [student for student in times if times[student] > 1]:
        raise Invalid(f"student {quoted(repeated[0])} has more than one submission in the request")
    return kept


def _shared_with_groups(store: Store, course: str, name: str, whose: list[_Work]) -> list[_Work]:
    """Whoever has no work of their own in a download shares the first that their group has.

    Work that is on record stays with those who shared it then, whatever their groups are now.
    """
    with_work = [(it, members) for it, members in whose if it["file"] or it["problem"]]
    placed = {member.id for _, members in with_work for member in members}
    for members, teammate in _earlier_teammates(store, course, name, with_work):
        if teammate.id not in placed:
            members.append(teammate)
            placed.add(teammate.id)
    idle = defaultdict(list)
    for person in roster.everyone(store, course):
        if person["group"] and person["id"] not in placed:
            idle[person["group"]].append(students.Student.enrolled(person))
    for _, members in with_work:
        if sender := members[0].enrolment:
            members += idle.pop(sender["group"], [])
            placed.update(member.id for member in members)
    return with_work + [(it, members) for it, members in whose if members[0].id not in placed]


def _earlier_teammates(
    store: Store, course: str, name: str, works: list[_Work]
) -> Iterator[tuple[list[students.Student], students.Student]]:
    """Each work's members, with each student still enrolled who is on record as sharing it."""
    senders = [members[0] for _, members in works]
    records = students.Cohort(store, course, senders).read(store.submissions, [name])
    shared = [
        (members, teammate)
        for submission, members in works
        for record in records[members[0].id, name]
        if run_entries.is_same(submission, record)
        for teammate in record["group"]
    ]
    named = students.find_all(store, course, {teammate for _, teammate in shared})
    for members, teammate in shared:
        if (person := named[teammate].enrolment) and not person["dropped_at"]:
            yield members, named[teammate]


def _new_run(
    assignment: Assignment,
    sent: Sequence[Submission],
    entries: list[RosterEntry],
    key: str | None,
    now: datetime,
) -> Run:
    priority = priorities.usual(len(entries))
    request = RunRequest([], idempotency_key=key, priority=priority, submissions=list(sent))
    run_roster = {Phase.STUDENT: entries, Phase.PRE: [], Phase.POST: []}
    named = assignment["course"], assignment["name"], assignment["config"]
    return runs.new_run(*named, run_roster, key, request.fingerprint(), now, priority)
