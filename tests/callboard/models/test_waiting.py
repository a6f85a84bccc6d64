import pytest

from callboard.client.models import Models
from callboard.common.errors import TimedOut, Unavailable

DEPLOYING = {"name": "m", "state": "DEPLOYING", "version": 1, "reason": None, "error": None}


class Api:
    """Gives its replies in turn, and raises those that are errors."""

    def __init__(self, *replies):
        self._replies = iter(replies)

    def call(self, method, path):
        if isinstance(reply := next(self._replies), Exception):
            raise reply
        return reply


def test_a_wait_for_a_deploy_outlasts_a_restart_of_web():
    api = Api(DEPLOYING, Unavailable("connection refused"), DEPLOYING | {"state": "DEPLOYED"})

    assert Models(api).wait("m")["state"] == "DEPLOYED"


def test_a_wait_that_runs_out_names_the_model():
    with pytest.raises(TimedOut, match="the deploy of model 'm'"):
        Models(Api(DEPLOYING)).wait("m", timeout=0)
