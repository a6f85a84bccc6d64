import pytest

from callboard.access import courses, sessions
from callboard.common.errors import Forbidden, Unauthorized
from callboard.courses import roster_edits
from callboard.protocol.roles import Role
from callboard.protocol.scopes import Scope


@pytest.fixture
def secret(store, clock):
    """Of someone who studies in one course, and assists in another."""
    people = []
    for course, role in (("cs1", Role.TA), ("cs2", Role.STUDENT)):
        courses.add(store, course, now=clock())
        people.append(roster_edits.add(store, course, "ada", {"role": role}, now=clock()))
    return sessions.begin_as(store, people, now=clock())


def test_a_person_is_staff_only_where_the_roster_says_so(store, clock, secret):
    caller = sessions.identify(store, secret, now=clock())
    assert caller.viewer(Scope.QUERY).courses == {"cs1"}
    own = caller.own_viewer()
    assert (own.student_in("cs2"), own.finds_nothing) == ("ada", True)
    with pytest.raises(Forbidden):
        own.student_in("cs3")


def test_a_drop_counts_at_once(store, clock, secret):
    roster_edits.drop(store, "cs1", ["ada"], now=clock())
    with pytest.raises(Forbidden):
        sessions.identify(store, secret, now=clock())
    roster_edits.drop(store, "cs2", ["ada"], now=clock())
    with pytest.raises(Unauthorized):
        sessions.identify_anyone(store, secret, now=clock())
