import pytest

from callboard.access import tokens
from callboard.protocol.scopes import Scope
from tests.support.api import OPERATOR_TOKEN
from tests.support.dashboard import Visitor


@pytest.fixture
def board(board):
    board.skipped_sweeps.clear()
    return board


@pytest.fixture
def boss(app):
    """The operator, signed in."""
    visitor = Visitor(app)
    visitor.sign_in(OPERATOR_TOKEN)
    return visitor


@pytest.fixture
def staff(app, store, clock):
    """Signed in with the admin token of `cs1`."""
    tokens.grant(store, "staff-secret", Scope.ADMIN, "cs1", name="ada", now=clock())
    visitor = Visitor(app)
    visitor.sign_in("staff-secret")
    return visitor
