import sys

from callboard.local import servers
from callboard.processes.supervisor import Child
from tasks.app import make_app
from tests.support.servers import running
from tests.support.waiting import wait_until

CONSUMER = """
import pathlib, sys, threading
from tasks.app import consume, make_app

app = make_app(sys.argv[1])

@app.task(name="hold")
def hold(mark):
    pathlib.Path(mark).touch()
    threading.Event().wait()

consume(app, "busy", ["work"], 2)
"""


def test_a_busy_consumer_survives_a_redis_restart(tmp_path):
    """Celery 5.7 crashes here with its defaults, ack emulation and remote control both on."""

    def take_a_message(mark):
        with make_app(redis.url) as sender:
            sender.send_task("hold", [str(mark)], queue="work", ignore_result=True)
        wait_until(lambda: mark.exists() or consumer.pid is None, "the message to be taken")
        assert consumer.pid is not None

    with running(servers.redis) as redis:
        consumer = Child("consumer", [sys.executable, "-c", CONSUMER, redis.url])
        consumer.start()
        try:
            take_a_message(tmp_path / "before")
            redis.kill()
            redis.start()
            redis.wait_until_ready()
            take_a_message(tmp_path / "after")
        finally:
            consumer.kill()
