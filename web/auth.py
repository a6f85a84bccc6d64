"""Who is calling."""

import functools
from collections.abc import Callable
from typing import Any

from flask import g, request

from callboard.access import tokens
from callboard.access.tokens import Caller
from callboard.access.viewers import OPERATOR, Viewer
from callboard.common.errors import Forbidden, Unauthorized
from callboard.jobs import jobs
from callboard.protocol.scopes import COURSE_SCOPES, Scope
from callboard.store.records.jobs import Job
from callboard.upkeep import machine_access
from web.context import View, store


def bearer_token() -> str:
    return bearer_token_in(request.headers.get("Authorization", ""))


def bearer_token_in(header: str) -> str:
    scheme, _, secret = header.partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise Unauthorized("send a token in the header 'Authorization: Bearer TOKEN'")
    return secret.strip()


def bearer_or_basic_token() -> str:
    """For clients that know only Basic authentication, the token is the password."""
    given = request.authorization
    if given is None:
        raise Unauthorized("send a token as a Bearer token, or as the Basic password of any user")
    return (given.password or "") if given.type == "basic" else bearer_token()


def caller(token: Callable[[], str] = bearer_token) -> Caller:
    if "caller" not in g:
        g.caller = tokens.identify(store(), token())
    found: Caller = g.caller
    return found


def needs(scope: Scope) -> Callable[[View], View]:
    """Check the token before the body is read. A course's scope applies to the path's `course`."""

    def decorate(view: View) -> View:
        @functools.wraps(view)
        def checked(*args: Any, **path: Any) -> Any:
            caller().require(scope, path["course"] if scope in COURSE_SCOPES else None)
            return view(*args, **path)

        return checked

    return decorate


def needs_instructor(view: View) -> View:
    """For what decides who gets into the path's course: its staff, but not a TA."""

    @functools.wraps(view)
    def checked(*args: Any, **path: Any) -> Any:
        caller().require_instructor(path["course"])
        return view(*args, **path)

    return checked


def needs_worker(view: View) -> View:
    """The cluster token, or a machine's credential, which must be that of the path's worker."""

    @functools.wraps(view)
    def checked(*args: Any, **path: Any) -> Any:
        caller().require_worker(path.get("worker_id"))
        return view(*args, **path)

    return checked


def leased_job(job_id: str, lease_id: str) -> Job:
    """The job that a worker reports on. A machine's credential is good for its own leases."""
    job = jobs.get(store(), job_id, OPERATOR)
    if machine := caller().machine:
        machine_access.check_lease(machine["_id"], job, lease_id)
    return job


def own_viewer() -> Viewer:
    """For a student's routes and pages: finds nothing but the caller's own work."""
    return caller().own_viewer()


def viewer(scope: Scope, only: str | None = None) -> Viewer:
    """Finds the courses in which the caller has `scope`, or `only` one. Refused if it has none."""
    if only is not None:
        caller().require(scope, only)
    found = caller().viewer(scope, only)
    if found.finds_nothing:
        raise Forbidden(f"this needs a course's token with the scope '{scope}'")
    return found
