import pytest

from tests.support.launching import school_with


@pytest.fixture
def kind():
    return "canvas"


@pytest.fixture
def untied(kind, app, store, clock):
    with school_with(kind, app, store, clock) as school:
        yield school


@pytest.fixture
def school(untied):
    """`cs1` is tied to the LMS's course `c1`, which has the students ada and bo."""
    untied.lms.enrol("ada")
    untied.lms.enrol("bo")
    assert untied.tie().status_code == 303
    return untied


@pytest.fixture
def lms(untied):
    return untied.lms
