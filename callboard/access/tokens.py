"""Tokens, stored as hashes, and what each one reaches."""

import functools
import hmac
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from callboard.access import links, machines
from callboard.access.viewers import OPERATOR, Viewer
from callboard.common.errors import Dropped, Forbidden, Unauthorized, WrongWorker
from callboard.common.ids import digest
from callboard.common.text import quoted
from callboard.protocol.roles import Role
from callboard.protocol.scopes import COURSE_SCOPES, Scope
from callboard.store import Store
from callboard.store.records.access import Machine, Maker, Token
from callboard.store.records.people import Enrolment


@dataclass(frozen=True)
class Caller:
    """Whoever showed a token or signed in. Either can hold several courses' grants."""

    name: str
    grants: frozenset[tuple[Scope, str | None]]
    token_id: str | None = None  # the two tokens that are settings have none
    machine: Machine | None = None  # if the token is a machine's own credential
    models: frozenset[str] = frozenset()  # the only ones that it may call; none named: any
    rate: str | None = None  # of its predictions
    people: tuple[Enrolment, ...] = ()  # who it is, on the roster of each of its courses
    way_in: str | None = None  # the link or sign-on by which it showed that
    viewed_by: str | None = None  # the staff who only look at this student's pages
    maker: Maker | None = None  # of its token

    def may(self, scope: Scope, course: str | None = None) -> bool:
        if (scope, course) in self.grants:
            return True
        if scope is Scope.CLUSTER:
            return False
        is_admin = scope in COURSE_SCOPES and (Scope.ADMIN, course) in self.grants
        return is_admin or self.is_operator

    def require(self, scope: Scope, course: str | None = None) -> None:
        if not self.may(scope, course):
            of_course = f" of course {quoted(course)}" if course else ""
            raise Forbidden(f"this needs a token with the scope '{scope}'{of_course}")

    def require_worker(self, worker_id: str | None) -> None:
        """The cluster token may be any worker. `None` is for a call that names none."""
        if self.machine is None:
            self.require(Scope.CLUSTER)
        elif worker_id not in (None, self.machine["_id"]):
            raise WrongWorker(
                f"this is the credential of worker {quoted(self.machine['_id'])}, "
                f"not of {quoted(str(worker_id))}"
            )

    def is_instructor_of(self, course: str) -> bool:
        """Or holds an admin token. A TA runs a course too, but does not decide who gets in."""
        assists = any(it["course"] == course and it["role"] == Role.TA for it in self.people)
        return self.may(Scope.ADMIN, course) and not assists

    def require_instructor(self, course: str) -> None:
        self.require(Scope.ADMIN, course)
        if not self.is_instructor_of(course):
            raise Forbidden(f"this is for an instructor of course {quoted(course)}, not for a TA")

    def as_maker(self, course: str | None) -> Maker | None:
        """Whom the tokens that it makes for `course` will rest on."""
        for person in self.people:
            if person["course"] == course:
                return {"person": person["_id"], "way_in": self.way_in}
        return self.maker

    def may_call(self, model: str) -> bool:
        return not self.models or model in self.models

    @property
    def is_operator(self) -> bool:
        return (Scope.OPERATOR, None) in self.grants

    @property
    def is_staff(self) -> bool:
        """Of any course."""
        return not self.viewer(Scope.ADMIN).finds_nothing

    def viewer(self, scope: Scope, only: str | None = None) -> Viewer:
        """It finds the records of the courses in which the caller has `scope`, or of `only` one."""
        if self.is_operator and only is None:
            return OPERATOR
        named = {course for _, course in self.grants if course} if only is None else {only}
        courses = frozenset(course for course in named if self.may(scope, course))
        return Viewer(courses, frozenset(each for each in courses if self.may(Scope.ADMIN, each)))

    def own_viewer(self) -> Viewer:
        """It finds nothing but the caller's own work."""
        own = frozenset((each["course"], each["id"]) for each in self.people)
        return Viewer(own=own, is_read_only=self.viewed_by is not None)


def of_people(store: Store, enrolment_ids: Collection[str], way_in: str | None = None) -> Caller:
    """One person, by their places on rosters. These are read anew, so a drop counts at once."""
    people = _present(store, enrolment_ids, way_in)
    staff = [each for each in people if each["role"] != Role.STUDENT]
    grants = frozenset((Scope.ADMIN, each["course"]) for each in staff)
    # Each course chooses its ids, so the first alone could pass for someone else in the next.
    name = ", ".join(dict.fromkeys(each["id"] for each in staff or people))
    return Caller(name, grants, people=people, way_in=way_in)


def _present(store: Store, ids: Collection[str], way_in: str | None) -> tuple[Enrolment, ...]:
    present = {"_id": {"$in": list(ids)}, "dropped_at": None}
    people = tuple(store.enrolments.find(present, sort=[("_id", 1)]))
    if not people:
        raise Dropped("you are no longer on the course's roster")
    people = tuple(each for each in people if _is_open(store, each, way_in))
    if not people:
        raise Unauthorized(
            "the link or account with which you signed in has ended or been replaced"
        )
    return people


def _is_open(store: Store, person: Enrolment, way_in: str | None) -> bool:
    if "link" in person and way_in == person["link"]["hash"]:
        return not links.has_lost_maker(store, person)
    return way_in in (None, person.get("sign_on"))


def identify(store: Store, secret: str) -> Caller:
    """The caller behind a token. The operator's and the cluster's need no database read."""
    return identify_by_hash(store, digest(secret))


def identify_by_hash(store: Store, hashed: str) -> Caller:
    for known, caller in _in_settings(store.settings.token, store.settings.cluster_token):
        if hmac.compare_digest(known, hashed):
            return caller
    tokens = list(store.tokens.find({"hash": hashed}))
    if not tokens:
        if machine := machines.by_hash(store, hashed):
            return Caller(f"worker {machine['_id']}", frozenset(), machine=machine)
        raise Unauthorized("the token is not known")
    first = tokens[0]
    if maker := first.get("maker"):
        _require_still_instructor(store, maker)
    if "person" in first:  # their own work, and no more even if they are staff
        people = _present(store, [first["person"]], way_in := first.get("way_in"))
        return Caller(people[0]["id"], frozenset(), first["_id"], people=people, way_in=way_in)
    grants = frozenset((Scope(token["scope"]), token["course"]) for token in tokens)
    models = frozenset(first.get("models", ()))
    rate = first.get("rate")
    return Caller(first["name"], grants, first["_id"], models=models, rate=rate, maker=maker)


def _require_still_instructor(store: Store, maker: Maker) -> None:
    """Or whoever is dropped could put themselves back on the roster."""
    person = store.enrolments.find_one({"_id": maker["person"], **links.INSTRUCTORS})
    if person is None or not _is_open(store, person, maker["way_in"]):
        raise Unauthorized(
            "the token has ended: whoever made it is no longer an instructor of the course, "
            "or their link or account has been replaced"
        )


@functools.lru_cache(maxsize=1)
def _in_settings(operator: str | None, cluster: str | None) -> list[tuple[str, Caller]]:
    """Each one's hash and caller. One secret may be both."""
    secrets = {Scope.OPERATOR: operator, Scope.CLUSTER: cluster}
    known = []
    for scope, secret in secrets.items():
        if secret:
            grants = frozenset((each, None) for each in secrets if secrets[each] == secret)
            known.append((digest(secret), Caller(scope, grants)))
    return known


def grant(
    store: Store,
    secret: str,
    scope: Scope,
    course: str | None,
    *,
    name: str | None = None,
    models: Collection[str] = (),
    rate: str | None = None,
    maker: Maker | None = None,
    now: datetime,
) -> Token:
    """Store a token's hash. Granting the same again changes nothing."""
    hashed = digest(secret)
    token_id = digest(f"{hashed}/{scope}/{course}")[:24]
    token: Token = {
        "_id": token_id,
        "hash": hashed,
        "scope": scope,
        "course": course,
        "name": name or "-".join(filter(None, [course, scope, token_id[:6]])),
        "created_at": now,
    }
    if models:
        token["models"] = sorted(set(models))
    if rate:
        token["rate"] = rate
    if maker:
        token["maker"] = maker
    store.tokens.update_one({"_id": token_id}, {"$setOnInsert": token}, upsert=True)
    return token
