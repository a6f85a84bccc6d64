import pytest

from callboard.access import tokens
from callboard.access.viewers import Viewer
from callboard.blame import attribution
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Status
from callboard.protocol.scopes import Scope
from callboard.status import worker_privacy
from tests.support.api import OPERATOR_TOKEN, client_with
from tests.support.dashboard import Visitor
from tests.support.health import work

ERROR = "can't pull exam-answers: denied"
ROUTES = ["/api/v2/workers", "/api/v2/workers/w", "/api/v2/status"]
PAGES = ["/", "/workers", "/workers/w"]


@pytest.fixture
def views_with(app, board, clock):
    """For each route and page that tells of the worker, whether it holds this text."""
    board.join("w")
    for course in ("cs1", "cs2"):
        tokens.grant(board.store, course, Scope.ADMIN, course, now=clock())

    def views_with(text, token):
        api, visitor = client_with(app, token), Visitor(app)
        visitor.sign_in(token)
        views = [api.get(route).text for route in ROUTES] + [visitor.text(page) for page in PAGES]
        return {text in view for view in views}

    return views_with


def test_a_host_error_is_told_to_the_operator_and_the_course_whose_job_met_it(board, views_with):
    board.submit(course="cs1")
    work(board, "w", Report(Status.HOST_ERROR, detail=ERROR))

    assert views_with(ERROR, OPERATOR_TOKEN) == views_with(ERROR, "cs1") == {True}
    assert views_with("exam-answers", "cs2") == {False}
    assert views_with("only the operator can read", "cs2") == {True}


def test_a_models_failure_is_told_to_no_course(board, clock, views_with):
    version = "version essays/1"
    attribution.charge(board.store, "w", "key", [version], f"{version} failed", now=clock())
    assert views_with("essays", OPERATOR_TOKEN) == {True}
    assert views_with("essays", "cs1") == {False}

    attribution.Case(board.store, version).strike(clock())

    assert views_with("essays", "cs1") == {False}
    assert True in views_with("a model fails on other workers too", "cs1")


def test_every_course_is_told_that_a_worker_died(board):
    board.join("w")
    board.submit(course="cs1")
    board.claim("w")
    board.wait(30)
    worker = board.store.workers.find_one()

    assert worker["health"]["failures"]
    assert worker_privacy.as_seen_by(Viewer(frozenset(["cs2"])), worker) == worker
