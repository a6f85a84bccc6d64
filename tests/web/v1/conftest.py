import pytest

from tests.support.broadway import Broadway


@pytest.fixture
def v1(app, store, board):
    """`board` has stamped the API as listening; its `wait` lets time pass."""
    return Broadway(app, store, board.clock())
