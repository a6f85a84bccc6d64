"""The Celery app and its settings. Worker hosts import this, so it loads no rules."""

import warnings
from typing import Any

import redis
from celery import Celery
from celery.backends.redis import RedisBackend
from celery.exceptions import SecurityWarning
from celery.signals import setup_logging, worker_ready

from tasks.names import CONTROL_QUEUE


class _WriteOnlyBackend(RedisBackend):  # type: ignore[misc]
    """Callboard waits for no result, but Celery subscribes to those of every chord that it sends.

    Under gevent, each subscription keeps a greenlet and a connection for ever.
    """

    def add_pending_result(self, result: Any, *_: Any, **__: Any) -> Any:
        return result


def make_app(broker_url: str, *, fail_fast: bool = False) -> Celery:
    """`fail_fast` is for senders that someone waits on: a sweep resends what they could not."""
    app = Celery("callboard", broker=broker_url, backend=broker_url, fixups=[])
    transport = {
        # With ack emulation a consumer that holds a message exits when Redis drops. Nothing
        # needs redelivery: the record says what is left to do.
        "ack_emulation": False,
        "priority_steps": [0],  # one Redis key for each queue
        "socket_timeout": 5,
        "socket_connect_timeout": 2,
    }
    app.conf.update(
        task_acks_late=True,  # with a prefetch of 1, a consumer holds one message for each slot
        worker_prefetch_multiplier=1,
        worker_enable_prefetch_count_reduction=False,
        worker_enable_remote_control=False,
        worker_redirect_stdouts=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_transport_options=transport,
        task_default_queue=CONTROL_QUEUE,
        task_ignore_result=True,
        result_expires=3600,
        result_backend_thread_safe=True,  # or each thread and greenlet gets its own connections
    )
    if fail_fast:
        write_only = f"{__name__}:{_WriteOnlyBackend.__name__}"
        app.loader.override_backends = {"redis": write_only, "rediss": write_only}
        app.conf.update(
            task_publish_retry=False,
            broker_transport_options=transport
            | {"max_retries": 0, "socket_timeout": 2, "socket_connect_timeout": 1},
            redis_socket_timeout=2,
            redis_socket_connect_timeout=1,
            result_backend_transport_options={"retry_policy": {"max_retries": 1}},
        )
    return app


def redis_url(broker_url: str) -> str:
    """The broker's address as redis-py spells it."""
    return broker_url.replace("redis+socket://", "unix://", 1).replace("virtual_host=", "db=")


def connect_redis(broker_url: str, *, timeout: float = 2) -> redis.Redis:
    """A plain client for the broker's Redis. A blocking read must be shorter than `timeout`."""
    url = redis_url(broker_url)
    pool = redis.BlockingConnectionPool.from_url(
        url, socket_timeout=timeout, socket_connect_timeout=1, max_connections=64, timeout=timeout
    )
    return redis.Redis(connection_pool=pool)


def consume(app: Celery, name: str, queues: list[str], threads: int) -> None:
    """Be a consumer until SIGTERM. Not through `celery worker`, which imports from the cwd."""
    # Its warning about root is about pickle, and only JSON is accepted here.
    warnings.simplefilter("ignore", SecurityWarning)
    # With any receiver of this signal, Celery leaves our logging as it is.
    setup_logging.connect(lambda **_: None, weak=False)
    worker_ready.connect(_stop_without_a_banner)
    app.Worker(
        hostname=name,
        queues=queues,
        pool_cls="threads",
        consumer_cls="tasks.intake:WaryConsumer",
        concurrency=threads,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
        quiet=True,
    ).start()


def _stop_without_a_banner(sender: Any, **_: object) -> None:
    from celery.apps.worker import install_worker_term_handler

    install_worker_term_handler(sender.controller, verbose=False)
