"""Event streams. Their threads read while the test writes, so the servers are real."""

import json
import threading
from contextlib import ExitStack

import pytest

from callboard.common import limits
from callboard.jobs import cancelling, positions, progress
from tasks.dispatch import Dispatcher
from tasks.notices import JOBS_CHANNEL
from tests.support.broadway import Broadway, data, refusal
from tests.support.waiting import wait_until
from web import following, hub
from web.app import create_app
from web.context import Services
from web.v1 import streams


@pytest.fixture
def store(real_store):
    return real_store


@pytest.fixture
def dispatcher(redis_server, real_redis):
    return Dispatcher.connect(redis_server.url)


@pytest.fixture
def listen(v1, dispatcher, clock, store, monkeypatch):
    """Opens a job's stream on a second web process, and gives its events one by one."""
    monkeypatch.setattr(following, "_RECHECK_SECONDS", 600)
    monkeypatch.setattr(following, "_SURVEY_SHARE", 0.5)
    second = Broadway(create_app(Services(store, dispatcher, clock)), store, clock())
    front_end = second.front_end("cs1", "cs1-query")

    def events(reply):
        for frame in filter(None, reply.response):
            kind, _, said = frame.decode().partition("\ndata: ")
            assert (kind, said[-2:]) == ("event: status_update", "\n\n")
            yield tuple(json.loads(said).values())

    with ExitStack() as replies:
        yield lambda job: events(replies.enter_context(front_end.get("stream", job)))


@pytest.fixture(autouse=True)
def _no_thread_outlives_the_streams(monkeypatch):
    monkeypatch.setattr(hub, "_PAUSE_SECONDS", 0.05)
    yield
    ours = {"hub", "following"}
    wait_until(lambda: not ours & {each.name for each in threading.enumerate()}, "threads to end")


def test_a_stream_follows_its_job_from_the_queue_to_the_end(v1, listen):
    jobs, grader = list(v1.cs1.jobs(v1.cs1.start(3))), v1.grader()
    events = listen(jobs[2])
    for position in (1, 0):
        grader.work()
        assert next(events) == ("position", position)
    grader.take()
    assert next(events) == ("state", "STARTED")
    data(grader.post(jobs[2]))
    assert list(events) == [("state", "FINISHED")]


def test_every_listener_hears_of_a_start_however_soon_the_end_follows(v1, listen):
    (job,) = v1.cs1.jobs(v1.cs1.start())
    listeners = [listen(job), listen(job)]
    v1.grader().work(success=False)
    for events in listeners:
        assert list(events) == [("state", "STARTED"), ("state", "FAILED")]


def test_a_retried_job_goes_back_to_the_queue_and_starts_again(v1, listen, board, dispatcher):
    (job,) = v1.cs1.jobs(v1.cs1.start())
    v1.grader("dead").take()
    events = listen(job)
    board.wait(25)
    dispatcher.send(board.messages)
    assert next(events) == ("position", 0)
    v1.grader("heir").work()
    assert list(events) == [("state", "STARTED"), ("state", "FINISHED")]


def test_a_cancel_ends_the_streams_of_all_its_jobs(v1, listen, store, clock, dispatcher):
    run = v1.cs1.start(2)
    listeners = [listen(job) for job in v1.cs1.jobs(run)]
    dispatcher.send(cancelling.cancel_run(store, run, "staff", now=clock()))

    # The second job may be seen to move up, in the moment that only the first is cancelled.
    ended = [("state", "FAILED")]
    assert list(listeners[0]) == ended
    assert list(listeners[1]) in (ended, [("position", 0), *ended])


def test_a_finished_job_gives_its_last_state_and_an_unknown_one_is_refused(v1):
    v1.cs1.start()
    with v1.cs1.get("stream", v1.grader().work()["grading_job_id"]) as reply:
        assert reply.text == 'event: status_update\ndata: {"type": "state", "data": "FINISHED"}\n\n'
    names = ["Content-Type", "Cache-Control", "X-Accel-Buffering", "Access-Control-Allow-Origin"]
    assert [reply.headers[name] for name in names] == ["text/event-stream", "no-cache", "no", "*"]
    assert refusal(v1.cs1.get("stream", "x")) == (400, "grading job with the given ID not found")


def test_a_quiet_stream_has_no_snapshot_and_sends_comments(v1, monkeypatch):
    monkeypatch.setattr(streams, "COMMENT_SECONDS", 0.05)
    (job,) = v1.cs1.jobs(v1.cs1.start())
    with v1.cs1.get("stream", job) as reply:
        frames = filter(None, reply.response)
        assert [next(frames), next(frames)] == [b":\n\n"] * 2


def test_a_lost_notification_only_delays_an_event(v1, listen, dispatcher, monkeypatch):
    monkeypatch.setattr(following, "_RECHECK_SECONDS", 0.1)
    monkeypatch.setattr(dispatcher, "send", lambda messages: None)
    jobs, grader = list(v1.cs1.jobs(v1.cs1.start(2))), v1.grader()
    events = listen(jobs[1])
    grader.work()
    assert next(events) == ("position", 0)
    grader.work()
    assert list(events) == [("state", "STARTED"), ("state", "FINISHED")]


def test_streams_share_one_subscription_that_survives_a_cut_and_nonsense(v1, listen, real_redis):
    listeners = [listen(job) for job in v1.cs1.jobs(v1.cs1.start(5))]
    wait_until(lambda: real_redis.publish(JOBS_CHANNEL, "[]"), "the subscription")
    assert real_redis.client_kill_filter(_type="pubsub") == 1

    v1.grader().work()

    assert [next(events) for events in listeners[1:]] == [("position", n) for n in range(4)]


def test_a_listener_that_returns_before_it_has_left_is_still_heard(real_redis):
    """As when the last stream closes just as the next one opens."""
    relay, heard = hub.Hub(real_redis), []
    with ExitStack() as later:
        with relay.listening(heard.append):
            later.enter_context(relay.listening(heard.append))
        heard.clear()
        relay.stop()
        assert heard


def test_a_refused_stream_leaves_nothing_behind(v1, monkeypatch):
    monkeypatch.setattr(limits, "OPEN_STREAMS", 1)
    (job,) = v1.cs1.jobs(v1.cs1.start())
    assert v1.front_end("cs1", "wrong").get("stream", job).status_code == 401
    for _ in range(2):
        with v1.cs1.get("stream", job) as reply:
            assert reply.status_code == 200
            assert v1.cs1.get("stream", job).status_code == 429


def test_positions_worked_out_together_agree_with_each_alone(board, store):
    board.join("w")
    for course, students, priority in [("a", 5, "bulk"), ("b", 3, "bulk"), ("a", 2, "student")]:
        board.submit(students, course, priority=priority)
    board.claim("w")
    jobs = progress.read(store, store.jobs.distinct("_id"))

    together = positions.positions(store, jobs)

    assert sorted(together.values()) == [0, 0, 1, 1, 2, 2, 3, 4, 5]
    assert all(together.get(job["_id"]) == positions.position(store, job) for job in jobs)
