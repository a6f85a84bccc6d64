"""Creating, listing and revoking the tokens that live in the database."""

from collections.abc import Collection
from datetime import datetime

from callboard.access import courses, tokens
from callboard.access.tokens import Caller
from callboard.access.viewers import Viewer
from callboard.common.errors import Invalid, NotFound
from callboard.common.ids import new_token
from callboard.common.text import checked_name, quoted
from callboard.protocol.rates import Rate
from callboard.protocol.scopes import COURSE_SCOPES, Scope
from callboard.store import Store
from callboard.store.paging import Cursor, Page, page
from callboard.store.records.access import Token


def create(
    store: Store,
    by: Caller,
    scope: Scope,
    course: str | None,
    name: str | None,
    *,
    models: Collection[str] = (),
    rate: str | None = None,
    now: datetime,
) -> tuple[Token, str]:
    """A new token's record, and its secret. A course's instructor makes that course's tokens."""
    if course is None:
        by.require(Scope.OPERATOR)
    else:
        by.require_instructor(course)
    if scope is Scope.STUDENT:
        raise Invalid("a token with the scope 'student' needs a course and a student")
    if (scope in COURSE_SCOPES) != (course is not None):
        belongs = "needs a course" if course is None else "belongs to no course"
        raise Invalid(f"a token with the scope '{scope}' {belongs}")
    if course is not None:
        courses.get(store, course)
    if (models or rate is not None) and scope is not Scope.PREDICT:
        raise Invalid("only a token with the scope 'predict' is limited to models or to a rate")
    if rate is not None:
        Rate.parse(rate)
    models, secret = [checked_name("model", model) for model in models], new_token()
    maker = by.as_maker(course)
    token = tokens.grant(
        store, secret, scope, course, name=name, models=models, rate=rate, maker=maker, now=now
    )
    return token, secret


def listing(store: Store, viewer: Viewer, cursor: Cursor) -> Page[Token]:
    return page(store.tokens, viewer.filter(), cursor, projection={"hash": False})


def revoke(store: Store, by: Caller, token_id: str, viewer: Viewer) -> None:
    token = store.tokens.find_one({"_id": token_id, **viewer.filter()})
    if token is None:
        raise NotFound(f"there is no token {quoted(token_id)}")
    if token["course"]:
        by.require_instructor(token["course"])
    store.tokens.delete_one({"_id": token_id})
