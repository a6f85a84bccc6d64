"""The steps that delete one person's data from a course, and leave everyone else's as it was."""

import re
from collections.abc import Iterator
from typing import Any

from callboard.access import audit, links, sessions
from callboard.common.documents import pack, unpack
from callboard.common.text import folded
from callboard.courses import roster
from callboard.formats.submissions.matching import duplicate_of
from callboard.formats.submissions.records import Submission
from callboard.jobs import phases
from callboard.protocol.job_states import Phase
from callboard.store import Query, Store
from callboard.store.records.deletions import Deletion
from callboard.store.records.runs import RosterEntry, Run
from callboard.upkeep import deleting_work

# A pipeline's job is someone's if one of these variables holds their id.
NAMING_VARIABLES = (
    *("STUDENT_ID", "STUDENT", "NETID", "NET_ID"),
    *("USERNAME", "USER", "LOGIN", "EMAIL"),
)


class _Person:
    def __init__(self, order: Deletion) -> None:
        self.course, self.ids = order["course"], order["ids"]
        self._any_case = order["any_case"]
        self._keys = sorted(set(map(folded, self.ids)))

    def has_id(self, text: object) -> bool:
        return folded(str(text)) in self._keys if self._any_case else str(text) in self.ids

    @property
    def records(self) -> Query:
        exactly = {} if self._any_case else {"student": {"$in": self.ids}}
        return {"course": self.course, "key": {"$in": self._keys}, **exactly}

    @property
    def enrolment(self) -> Query:
        return {"_id": {"$in": [roster.key(self.course, self.ids[0])] if self._any_case else []}}

    @property
    def pattern(self) -> str:
        either = "|".join(re.escape(each).replace("\0", r"\x00") for each in self.ids)
        return f"(?i:{either})" if self._any_case else f"(?:{either})"

    def runs(self, store: Store) -> Iterator[Run]:
        """Those whose rosters may name them. A run that has not reached them has no job to ask."""
        packed = "|".join(re.escape(pack(each)[1:-1]) for each in self.ids)
        naming = {"course": self.course, "roster": {"$regex": packed, "$options": "i"}}
        for run_id in [run["_id"] for run in store.runs.find(naming, ["_id"])]:
            yield from store.runs.find({"_id": run_id})

    def is_in(self, entry: RosterEntry) -> bool:
        if "submission" not in entry:
            named = (it for name, it in entry["env"].items() if name.upper() in NAMING_VARIABLES)
            return any(map(self.has_id, named))
        submission = entry["submission"]
        ids = [student["id"] for student in submission["students"]]
        ids += filter(None, map(duplicate_of, submission.get("notes", [])))
        return any(map(self.has_id, ids))

    def taken_from(self, submission: Submission) -> Submission | None:
        """A group's work stays its other members'. `None` if it has none."""
        others = [each for each in submission["students"] if not self.has_id(each["id"])]
        if not others or len(others) == len(submission["students"]):
            return None
        kept = submission | {"students": others, "source": "", "notes": []}
        kept.pop("previous", None)
        return kept


def contents(store: Store, order: Deletion) -> dict[str, int]:
    person = _Person(order)
    entries = (it for run in person.runs(store) for it in phases.roster_of(run)[Phase.STUDENT])
    return {
        "enrolments": store.enrolments.count_documents(person.enrolment),
        "jobs": sum(map(person.is_in, entries)),
        **{it: deleting_work.count(store, it, person.records) for it in deleting_work.OF_A_STUDENT},
    }


def steps(store: Store, order: Deletion) -> Iterator[None]:
    person = _Person(order)
    # Dropped, they can hand in nothing more meanwhile.
    store.enrolments.update_many(person.enrolment, {"$set": {"dropped_at": order["asked_at"]}})
    yield from deleting_work.clear_noted(store, order)
    _leave_fetches(store, person)
    for run in person.runs(store):
        yield from _leave(store, order, person, run)
    for kind in deleting_work.OF_A_STUDENT:
        store.db[kind].delete_many(person.records)
    store.lti_scores.delete_many(person.records)
    audit.forget_students(store, f"{re.escape(person.course)}/[^/]+", person.pattern)
    deleting_work.expire_uploads(store, order)
    audit.forget_acting(store, person.enrolment)
    sessions.forget(store, person.enrolment)
    links.end_those_made_by(store, person.course, person.enrolment)
    store.enrolments.delete_many(person.enrolment)


def _leave(store: Store, order: Deletion, person: _Person, run: Run) -> Iterator[None]:
    """Their entries are blanked and not removed, since a job's id comes from its place."""
    whole = phases.roster_of(run)
    entries = whole[Phase.STUDENT]
    places = [at for at, entry in enumerate(entries) if person.is_in(entry)]
    if not places:
        return
    for at in places:
        entries[at] = _without(store, order, person, run, at, entries[at])
    audit.forget_regraded(store, run["course"], run["assignment"], [run["_id"]], person.has_id)
    left = sum(not entry.get("deleted") for entry in entries)
    if not left and not _holds_a_configuration(store, run):
        deleting_work.halt(store, order, {"_id": run["_id"]})
        yield from deleting_work.remove_runs(store, order, [run])
    else:
        changed = {"roster": pack(whole), f"sizes.{Phase.STUDENT}": left}
        if "schedule" not in run and re.search(rf"\b{person.pattern}\b", run["idempotency_key"]):
            changed["idempotency_key"] = run["_id"]  # a front end may name the uploader in it
        unchanged = {"_id": run["_id"], "roster": run["roster"]}
        if not store.runs.update_one(unchanged, {"$set": changed}).matched_count:
            for again in store.runs.find({"_id": run["_id"]}):  # someone else's deletion came first
                yield from _leave(store, order, person, again)
    yield from deleting_work.clear_noted(store, order)


def _holds_a_configuration(store: Store, run: Run) -> bool:
    """A regrade's entries name the run whose configuration they keep."""
    naming = {"course": run["course"], "assignment": run["assignment"], "regrade": True}
    return bool(store.runs.find_one({**naming, "roster": {"$regex": run["_id"]}}, ["_id"]))


def _without(
    store: Store, order: Deletion, person: _Person, run: Run, at: int, entry: RosterEntry
) -> RosterEntry:
    job_id = phases.job_id(run["_id"], Phase.STUDENT, at)
    kept = person.taken_from(entry["submission"]) if "submission" in entry else None
    if kept is None:
        file = entry["submission"]["file"] if "submission" in entry else None
        deleting_work.note(store, order, jobs=[job_id], files=[file["id"]] if file else [])
        return {"env": {}, "deleted": True}
    store.jobs.update_one({"_id": job_id}, {"$set": {"submission": kept}})
    group = {"group": [each["id"] for each in kept["students"]], "source": ""}
    store.submissions.update_many({"course": run["course"], "job": job_id}, {"$set": group})
    _leave_deliveries(store, person, job_id)
    return entry | {"submission": kept}


def _leave_fetches(store: Store, person: _Person) -> None:
    """A group's stay its other members', or their tip would be taken anew."""
    theirs = {"course": person.course, "keys": {"$in": list(map(folded, person.ids))}}
    for fetch in list(store.fetches.find(theirs)):
        if not (others := [each for each in fetch["group"] if not person.has_id(each)]):
            store.fetches.delete_one({"_id": fetch["_id"]})
        elif others != fetch["group"]:
            keys = list(map(folded, others))
            kept = {"student": others[0], "key": keys[0], "group": others, "keys": keys}
            blank = {"url": "", "problem": "", "notes": []}
            store.fetches.update_one({"_id": fetch["_id"]}, {"$set": kept | blank})


def _leave_deliveries(store: Store, person: _Person, job_id: str) -> None:
    hooks = store.webhooks.distinct("_id", {"course": person.course})
    for delivery in list(store.deliveries.find({"webhook": {"$in": hooks}, "subject": job_id})):
        body: dict[str, Any] = unpack(delivery["body"])
        body["data"]["students"] = [it for it in body["data"]["students"] if not person.has_id(it)]
        store.deliveries.update_one({"_id": delivery["_id"]}, {"$set": {"body": pack(body)}})
