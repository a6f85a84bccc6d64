"""Making a course's roster match those of the LMS's courses that it is tied to."""

from collections import defaultdict
from datetime import datetime

from callboard.common.errors import Forbidden
from callboard.common.text import quoted
from callboard.courses import course_settings, roster, roster_edits, roster_loading
from callboard.courses.roster_loading import Plan
from callboard.lti import accounts, platforms, ties
from callboard.lti.accounts import Directory
from callboard.lti.claims import Member
from callboard.protocol.roles import Role
from callboard.store import Store
from callboard.store.records.people import Enrolment

Listed = tuple[str, str, Member]  # an issuer, a tie, and a member of its course


def preview(
    store: Store, course: str, listed: list[Listed], *, keep: bool = False, now: datetime
) -> Plan:
    """Students whom the LMS does not list are dropped, unless `keep`. Nobody is brought back."""
    stored = {it["_id"]: it for it in roster.everyone(store, course, roster.Filter(dropped=None))}
    plan = Plan()
    placed, passed_over = _place(plan, course, stored, listed, now)
    for key, person in placed.items():
        if key in stored:
            plan.note(stored[key], person)
        else:
            plan.added.append(person)
    if not keep and any(member.role == Role.STUDENT and not member.ids for *_, member in listed):
        plan.notes.append("nobody is dropped, since the LMS does not say who all its students are")
    elif not keep and not any(member.role == Role.STUDENT for *_, member in listed):
        plan.notes.append("nobody is dropped, since the LMS lists no student")
    elif not keep:
        plan.drop_all_but(stored.values(), placed.keys() | passed_over, now)
    roster_edits.check_size(len(stored) + len(plan.added))
    return plan


def load(
    store: Store,
    course: str,
    listed: list[Listed],
    *,
    keep: bool = False,
    seen: str | None = None,
    now: datetime,
) -> Plan:
    """Do what `preview` shows. `seen` is the fingerprint of the plan that was confirmed."""
    course_settings.require_open(store, course)
    plan = preview(store, course, listed, keep=keep, now=now)
    return roster_loading.carry_out(store, plan, seen=seen, now=now)


def fetch(store: Store, course: str, *, to_load: bool = False) -> list[Listed]:
    """Whole or not at all, since half a roster would drop the other half.

    It only waits, so it is apart from the rules, which web gives to its few other processes.
    """
    if to_load:
        course_settings.require_open(store, course)
    tied = ties.required(store, course)
    from callboard.lti.services import LmsCourse  # slow to import

    listed: list[Listed] = []
    for tie in tied:
        issuer = platforms.get(store, tie["platform"])["issuer"]
        listed += [(issuer, tie["_id"], it) for it in LmsCourse(store, tie).members() if it.role]
    return listed


def _place(
    plan: Plan, course: str, stored: dict[str, Enrolment], listed: list[Listed], now: datetime
) -> tuple[dict[str, Enrolment], set[str]]:
    """Each member as the roster is to have them, and whoever one that is left out may be."""
    directory = Directory(stored.values())
    placed: dict[str, Enrolment] = {}
    passed_over: set[str] = set()
    listed_in: defaultdict[str, set[str]] = defaultdict(set)
    for issuer, tie_id, member in listed:
        try:
            before = directory.who_is(issuer, member) or accounts.newcomer(course, member, now)
        except Forbidden as why:
            plan.notes.append(f"{quoted(member.name or member.user)} is left out: {why}")
            passed_over |= directory.namesakes(member).keys()
        else:
            after = roster_edits.changed(before, directory.details(before, issuer, member, tie_id))
            listed_in[after["_id"]].add(tie_id)
            after["lms_courses"] = sorted(listed_in[after["_id"]])  # not a section that they left
            directory.add(after)
            placed[after["_id"]] = after
    return placed, passed_over
