"""Tokens, stored as hashes, and what each one reaches."""

import functools
import hmac
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from callboard.access import machines
from callboard.access.viewers import OPERATOR, Viewer
from callboard.common.errors import Forbidden, Unauthorized, WrongWorker
from callboard.common.ids import digest
from callboard.common.text import quoted
from callboard.protocol.roles import Role
from callboard.protocol.scopes import COURSE_SCOPES, Scope
from callboard.store import Store
from callboard.store.records.access import Machine, Token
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

    def may_call(self, model: str) -> bool:
        return not self.models or model in self.models

    @property
    def is_operator(self) -> bool:
        return (Scope.OPERATOR, None) in self.grants

    def viewer(self, scope: Scope, only: str | None = None) -> Viewer:
        """It finds the records of the courses in which the caller has `scope`, or of `only` one."""
        if self.is_operator and only is None:
            return OPERATOR
        named = {course for _, course in self.grants if course} if only is None else {only}
        courses = frozenset(course for course in named if self.may(scope, course))
        return Viewer(courses, frozenset(each for each in courses if self.may(Scope.ADMIN, each)))

    def own_viewer(self) -> Viewer:
        """It finds nothing but the caller's own work."""
        return Viewer(own=frozenset((each["course"], each["id"]) for each in self.people))


def of_people(store: Store, enrolment_ids: Collection[str]) -> Caller:
    """One person, by their places on rosters. These are read anew, so a drop counts at once."""
    present = {"_id": {"$in": list(enrolment_ids)}, "dropped_at": None}
    people = tuple(store.enrolments.find(present, sort=[("_id", 1)]))
    if not people:
        raise Unauthorized("you are no longer on the course's roster")
    staff = (each["course"] for each in people if each["role"] != Role.STUDENT)
    return Caller(people[0]["id"], frozenset((Scope.ADMIN, it) for it in staff), people=people)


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
    grants = frozenset((Scope(token["scope"]), token["course"]) for token in tokens)
    first = tokens[0]
    models = frozenset(first.get("models", ()))
    return Caller(first["name"], grants, first["_id"], models=models, rate=first.get("rate"))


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
    store.tokens.update_one({"_id": token_id}, {"$setOnInsert": token}, upsert=True)
    return token
