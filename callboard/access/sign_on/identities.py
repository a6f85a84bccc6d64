"""Which enrolments are someone's, given what the provider vouches for.

Each roster is asked apart, about the provider's word alone. So whatever a course's staff write into
theirs, it opens no other course.
"""

from collections import defaultdict
from typing import NamedTuple

from callboard.common.errors import Forbidden
from callboard.common.text import folded, is_same_account, quoted
from callboard.store import Store
from callboard.store.records.people import Enrolment


class Identity(NamedTuple):
    issuer: str
    subject: str
    vouched_for: str | None  # their verified address, or the claim that the operator named

    @property
    def key(self) -> str:
        return f"{self.issuer} {self.subject}"


def enrolments_of(store: Store, who: Identity) -> list[Enrolment]:
    """One for each course. The first sign-in links it, and from then on only that account fits."""
    theirs = {"sign_on": who.key, "dropped_at": None}
    linked = store.enrolments.distinct("course", theirs)
    for course, (person, *others) in _named(store, who).items():
        if course not in linked and not others and not _is_linked(person, who.issuer):
            unchanged = {name: person.get(name) for name in ("_id", "email", "sign_on")}
            store.enrolments.update_one(unchanged, {"$set": {"sign_on": who.key}})
    if people := list(store.enrolments.find(theirs, sort=[("_id", 1)])):
        return people
    raise Forbidden(_why_none(store, who))


def _named(store: Store, who: Identity) -> dict[str, list[Enrolment]]:
    """By course, those whose id or address it is. An alias may be anyone's, so it never counts."""
    found = defaultdict(list)
    if given := who.vouched_for:
        for person in store.enrolments.find({"keys": folded(given), "dropped_at": None}):
            if is_same_account(given, person["id"]) or is_same_account(given, person["email"]):
                found[person["course"]].append(person)
    return found


def _is_linked(person: Enrolment, issuer: str) -> bool:
    return (person.get("sign_on") or "").startswith(f"{issuer} ")


def _why_none(store: Store, who: Identity) -> str:
    if not who.vouched_for:
        return (
            "the campus's sign-on gave no verified address or id of yours; "
            "ask your instructor for a link"
        )
    name = quoted(who.vouched_for)
    if _named(store, who):
        return (
            f"the roster has {name} twice, or for another account; ask your instructor for a link"
        )
    return f"you signed in as {name}, who is on no course's roster; ask your instructor to add you"
