"""Which tips a schedule takes, and when. `skipping` says which of them become submissions."""

from collections import defaultdict
from datetime import datetime

from callboard.common.documents import pack
from callboard.common.ids import digest
from callboard.common.text import folded
from callboard.courses import repositories, roster, students
from callboard.courses.policy import Policy
from callboard.courses.students import Student
from callboard.formats.submissions.git_refs import DEFAULT_BRANCH
from callboard.grading.git import records
from callboard.grading.scheduled_work import Snapshot
from callboard.store import Store, insert_missing
from callboard.store.records.fetches import Fetch
from callboard.store.records.gradebook import Origin
from callboard.store.records.people import Enrolment


def store_due(store: Store, snapshot: Snapshot) -> bool:
    """Store a fetch for each deadline that has passed since a student's last. True if any was new.

    The whole class's are stored in one write, so that none waits for another's files.
    """
    owners = students.owners(store, snapshot.course, {each["key"] for each in snapshot.in_force})
    extended = {owners[it["key"]]["id"]: it for it in snapshot.in_force if it["key"] in owners}
    taken_until = _taken_until(store, snapshot)
    together = defaultdict(list)
    for person in roster.everyone(store, snapshot.course):
        last = taken_until.get(folded(person["id"]))
        for moment in snapshot.timetable.tip_moments(extended.get(person["id"])):
            if moment < snapshot.now and (last is None or moment > last):
                together[moment, _sharing(snapshot.column.policy, person)].append(person)
    new = [_fetch(snapshot, people, moment) for (moment, _), people in together.items()]
    if new:
        insert_missing(store.fetches, new)
    return bool(new)


def _taken_until(store: Store, snapshot: Snapshot) -> dict[str, datetime]:
    theirs = {
        "course": snapshot.course,
        "assignment": snapshot.column.name,
        "origin": Origin.DEADLINE,
    }
    oldest_first = store.fetches.find(theirs, ["keys", "asked_at"], sort=[("asked_at", 1)])
    return {key: fetch["asked_at"] for fetch in oldest_first for key in fetch["keys"]}


def _sharing(rules: Policy, person: Enrolment) -> tuple[str, ...]:
    """Is the same for the members of a group who have one repository."""
    if rules.groups and person["group"] and (url := repositories.of(rules, person)):
        return person["group"], url
    return (person["id"],)


def _fetch(snapshot: Snapshot, people: list[Enrolment], moment: datetime) -> Fetch:
    rules, named = snapshot.column.policy, (snapshot.course, snapshot.column.name)
    members, ref = list(map(Student.enrolled, people)), rules.branch or DEFAULT_BRANCH
    fetch = records.new(
        *named, members, Origin.DEADLINE, ref, asked_at=moment, due=moment, now=snapshot.now
    )
    fetch["turns"] = [digest(pack([*named, key, moment.timestamp()])) for key in fetch["keys"]]
    fetch["url"] = repositories.of(rules, people[0]) or ""
    return fetch
