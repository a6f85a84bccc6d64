"""Staff's making of a token for one student's own work."""

from datetime import datetime

from callboard.access import own_tokens
from callboard.access.tokens import Caller
from callboard.courses import roster
from callboard.store import Store
from callboard.store.records.access import Token


def create(
    store: Store, by: Caller, course: str, student: str, name: str | None, *, now: datetime
) -> tuple[Token, str]:
    by.require_instructor(course)
    person = roster.enrolled(store, course, student)
    return own_tokens.issue(store, person, name, maker=by.as_maker(course), now=now)
