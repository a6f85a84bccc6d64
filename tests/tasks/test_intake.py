"""A real consumer with one thread, and a queue that anyone may write to."""

import json
import sys
from types import SimpleNamespace

import kombu
import pytest

from callboard.local import servers
from callboard.processes.supervisor import Child
from tasks.app import connect_redis
from tasks.intake import _Channel
from tasks.names import SETTLE_REPLICAS
from tests.support.junk import JUNK, malformed, message
from tests.support.servers import running
from tests.support.waiting import wait_until

CONSUMER = f"""
import pathlib, sys
from tasks.app import consume, make_app

app = make_app(sys.argv[1])

@app.task(name="{SETTLE_REPLICAS}")
def settle(*_):
    pass

@app.task(name="touch")
def touch(mark):
    pathlib.Path(mark).touch()

consume(app, "wary", ["work"], 1)
"""


@pytest.fixture(scope="module")
def consumer():
    with running(servers.redis) as redis:
        child = Child("consumer", [sys.executable, "-c", CONSUMER, redis.url])
        child.start()
        yield SimpleNamespace(child=child, redis=connect_redis(redis.url), url=redis.url)
        child.kill()


def consume_all(consumer, entries, mark):
    consumer.redis.lpush("work", *entries, message("touch", [str(mark)]))
    wait_until(lambda: mark.exists() or consumer.child.pid is None, "the last message", 90)
    assert mark.exists(), "the consumer exited"


def test_a_consumer_outlives_junk_and_malformed_messages(consumer, tmp_path):
    entries = [*JUNK, *malformed("touch"), *malformed(SETTLE_REPLICAS), *malformed("no.such.task")]

    consume_all(consumer, entries, tmp_path / "last")


def test_a_forged_message_makes_a_consumer_send_nothing(consumer, tmp_path):
    """Or a worker could write, through control, to the queues that are closed to it."""
    sent = {"task": "touch", "args": [], "kwargs": {}, "options": {"queue": "closed"}}
    mark = [str(tmp_path / "first")]
    entries = [
        message("touch", mark, canvas={"callbacks": [sent]}),
        message("touch", mark, canvas={"chain": [sent]}),
        message("touch", [], canvas={"errbacks": [sent | {"task": "other"}]}),
    ]

    consume_all(consumer, entries, tmp_path / "last")

    assert (tmp_path / "first").exists()
    assert consumer.redis.llen("closed") == 0


def test_a_consumer_runs_none_of_celerys_own_tasks(consumer, tmp_path):
    through = [{"task": "touch"}, [str(tmp_path / "mapped")]]

    consume_all(consumer, [message("celery.map", through)], tmp_path / "last")

    assert not (tmp_path / "mapped").exists()


def test_a_message_that_comes_as_a_consumer_stops_is_left_for_the_next(consumer):
    sent = message("touch", ["mark"])
    with kombu.Connection(consumer.url) as connection:
        connection.transport.Channel = _Channel
        channel = connection.channel()
        channel.basic_consume("last", False, print, "tag")
        channel.client.connection = channel.client.connection_pool.get_connection()
        channel._brpop_start(timeout=30)
        channel.basic_cancel("tag")
        consumer.redis.lpush("last", sent)
        wait_until(lambda: not consumer.redis.llen("last"), "the waiting consumer to take it")

    assert list(map(json.loads, consumer.redis.lrange("last", 0, -1))) == [json.loads(sent)]
