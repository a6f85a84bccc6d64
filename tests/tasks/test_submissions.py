"""A plain Celery client, against a real control process."""

import pytest
from celery import Celery

from callboard.access import tokens
from callboard.client import Forbidden, Invalid, NotFound, Unauthorized
from callboard.common.clock import utcnow
from callboard.local import servers
from callboard.processes.supervisor import Child, python_module
from callboard.protocol.scopes import Scope
from callboard.settings import Settings
from callboard.store import schema
from tasks.app import connect_redis
from tests.support.doubles import FakeClock
from tests.support.grading import Board
from tests.support.servers import fresh_database, running


class Submitter:
    def __init__(self, store, broker_url, log):
        self.store = store
        self.log = log
        self.redis = connect_redis(broker_url)
        self.celery = Celery(broker=broker_url, backend=broker_url, set_as_current=False)

    def send(self, task="callboard.submit_run", options=None, **changes):
        arguments = {"course": "cs1", "assignment": "hw", "token": "s3cret", "students_env": [{}]}
        sent = self.celery.send_task(
            task, kwargs=arguments | changes, queue="submit", **options or {}
        )
        return sent.get(timeout=60)


@pytest.fixture(scope="module")
def submitter(mongodb_server, tmp_path_factory):
    log = tmp_path_factory.mktemp("control") / "log"
    with running(servers.redis) as redis, fresh_database(mongodb_server, Settings()) as store:
        schema.prepare(store)
        board = Board(store, FakeClock())
        board.assign("cs1")
        board.assign("cs2")
        tokens.grant(store, "s3cret", Scope.SUBMIT, "cs1", now=utcnow())
        urls = ["--mongodb-url", store.settings.mongodb_url, "--broker-url", redis.url]
        command = python_module("callboard", "control", *urls, "--log-level", "debug")
        control = Child("control", command, output=log)
        control.start()
        yield Submitter(store, redis.url, log)
        control.kill()


def test_a_resent_submission_gives_the_same_run(submitter):
    first = submitter.send(idempotency_key="k")

    assert submitter.send(idempotency_key="k") == first
    assert submitter.store.jobs.count_documents({"run": first["run_id"]}) == 1


@pytest.mark.parametrize(
    ("changes", "refusal", "names"),
    [
        ({"token": "wrong"}, Unauthorized, "token is not known"),
        ({"course": "cs2"}, Forbidden, "scope 'submit' of course 'cs2'"),
        ({"assignment": "nope"}, NotFound, "no assignment 'nope'"),
        ({"students_env": "ada"}, Invalid, "students_env: Not a valid list"),
        ({"task": "callboard.sweep"}, Invalid, "takes only the task callboard.submit_run"),
    ],
)
def test_it_passes_the_checks_of_the_http_route(submitter, changes, refusal, names):
    with pytest.raises(refusal, match=names):
        submitter.send(**changes)


def test_a_message_starts_no_callback(submitter):
    callback = submitter.celery.signature("callboard.nudge", queue="elsewhere")

    submitter.send(options={"link": callback, "chain": [callback]})
    with pytest.raises(Exception, match="token is not known"):
        submitter.send(token="wrong", options={"link_error": callback})

    assert submitter.redis.llen("elsewhere") == 0


def test_junk_on_the_queue_stops_nothing_and_no_token_is_logged(submitter):
    submitter.redis.lpush("submit", b"s3cret \xff", b'{"body": "s3cret"}', b"[]")

    assert "run_id" in submitter.send()
    assert "run.submitted" in submitter.log.read_text()
    assert "s3cret" not in submitter.log.read_text()
