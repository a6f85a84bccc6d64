"""Telling a student who mistypes a course or an assignment what theirs are called."""

from collections.abc import Iterator
from contextlib import contextmanager

from callboard.client import CallboardError, Client
from callboard.common.errors import Forbidden, Invalid, NotFound
from callboard.common.text import listed, quoted


@contextmanager
def suggested(client: Client, course: str | None, assignment: str | None) -> Iterator[None]:
    try:
        yield
    except (Forbidden, Invalid, NotFound):
        if mistake := _mistake(client, course, assignment):
            raise NotFound(mistake) from None
        raise


def _mistake(client: Client, course: str | None, assignment: str | None) -> str | None:
    try:
        own = {it["name"]: it["assignments"] for it in client.me.courses()}
    except CallboardError:  # the first refusal says more
        return None
    if course is None or not own:
        return None
    if course not in own:
        return f"you have no course {quoted(course)}; the course comes first: {listed(own)}"
    names = [it["name"] for it in own[course]]
    if assignment is None or assignment in names:
        return None
    others = f"yours are {listed(names)}" if names else "none has opened yet"
    return f"you have no assignment {quoted(assignment)} in {course}; {others}"
