"""Control: the consumer that has database access. Its tasks take ids and reread the record."""

import json
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from celery import Celery

from callboard.common import limits
from callboard.common.clock import utcnow
from callboard.common.errors import CallboardError
from callboard.fleet import discovery, discovery_script
from callboard.grading.git import fetching
from callboard.lti import turns as lms_turns
from callboard.models.registry import transfers
from callboard.models.rollout.finalize import finalize
from callboard.settings import Settings, logs
from callboard.settings.sweep_schedule import Pace
from callboard.store import Store, schema
from callboard.store.outages import despite_outage, is_outage
from callboard.upkeep import clock_steps, scaling
from callboard.upkeep.sweeps import SWEEPS
from callboard.webhooks import sending
from tasks import beat, names, redis_users, submissions
from tasks.app import consume, make_app
from tasks.background import Background
from tasks.dispatch import Dispatcher

log = logging.getLogger(__name__)

_THREADS = 8
_REDIS_USERS_SECONDS = 2  # a restarted Redis has forgotten them
_TRANSFER_THREADS = 4


def main(settings: Settings, *, with_beat: bool = False) -> None:
    logs.configure("control", settings)
    broker_url = settings.broker
    schema.prepare_when_reachable(settings)
    store = Store.connect(settings)
    app = make_app(broker_url)
    dispatcher = Dispatcher.connect(broker_url)
    register_tasks(app, store, dispatcher)
    if settings.discovery_script:
        _follow_discovery(settings.discovery_script, store, dispatcher)
    if settings.scale_script:
        _keep_scaling(settings.scale_script, store, dispatcher)
    if settings.redis_admin_url:
        users = Background("redis-users", lambda _: redis_users.synchronise(store))
        users.repeat("all", pause=_REDIS_USERS_SECONDS)
    if with_beat:
        Background("beat", lambda _: beat.keep_ticking(settings)).repeat("all", pause=1)
    submissions.start(app, store, dispatcher)
    consume(app, "control", [names.CONTROL_QUEUE, names.FINALIZE_QUEUE], _THREADS)


def register_tasks(app: Celery, store: Store, dispatcher: Dispatcher) -> None:
    clock = clock_steps.WatchedClock(store)
    sweeping = {pace: threading.Lock() for pace in Pace}

    @app.task(name=names.SWEEP, shared=False)
    def sweep(pace: str) -> None:
        # A slow pass must not gather every thread behind it.
        lock = sweeping[Pace(pace)]
        if lock.acquire(blocking=False):
            try:
                _run_sweeps(store, dispatcher, Pace(pace), clock)
            finally:
                lock.release()

    @app.task(name=names.FINALIZE, shared=False)
    def finalize_model(model_id: str) -> None:
        # Workers may write to this queue, so the id must not be able to be a query.
        dispatcher.send(finalize(store, str(model_id), now=clock()))

    def in_background(task: str, work: Callable[[str], None], threads: int) -> None:
        background = Background(task, work, threads=threads)

        @app.task(name=task, shared=False)
        def ask(key: str) -> None:
            background.ask(str(key))  # whatever a message holds, it is not a query

    def receive_model(version_id: str) -> None:
        dispatcher.send(transfers.receive(store, version_id, clock))

    def look_up_commits(fetch_id: str) -> None:
        for messages in fetching.look_up(store, fetch_id, clock):
            dispatcher.send(messages)

    def fetch_commits(fetch_id: str) -> None:
        for messages in fetching.fetch_files(store, fetch_id, clock):
            dispatcher.send(messages)

    in_background(names.LOOK_UP_COMMIT, look_up_commits, limits.GIT_LOOKUPS)
    in_background(names.FETCH_COMMIT, fetch_commits, limits.GIT_FETCHES)
    in_background(names.RECEIVE_MODEL, receive_model, _TRANSFER_THREADS)
    in_background(names.LMS_TURN, lambda id: lms_turns.take(store, id, clock), limits.LTI_SENDERS)
    # In effect a thread for each webhook, so that a slow receiver holds up no other.
    in_background(
        names.SEND_DELIVERIES,
        lambda id: sending.send_due(store, id, clock),
        limits.WEBHOOK_SENDERS,
    )


def _follow_discovery(script: str, store: Store, dispatcher: Dispatcher) -> None:
    command = discovery_script.command_for(script)

    def poll(_: str) -> None:
        try:
            hosts = discovery_script.ask(command)
        except (CallboardError, OSError) as error:  # the workers' records hold its last list
            log.warning("discovery.failed", extra={"error": error})
        else:
            dispatcher.send(discovery.follow(store, hosts, now=utcnow()))

    Background("discovery", poll).repeat("script", pause=store.settings.heartbeat_interval)


def _keep_scaling(script: str, store: Store, dispatcher: Dispatcher) -> None:
    command = discovery_script.command_for(script, "scale")

    def ask(request: scaling.Request) -> list[str]:
        return list(discovery_script.ask(command, told=json.dumps(request) + "\n"))

    clock = clock_steps.WatchedClock(store)
    turns = Background("scaling", lambda _: dispatcher.send(scaling.take_turn(store, ask, clock)))
    turns.repeat("script", pause=store.settings.heartbeat_interval)


def _run_sweeps(
    store: Store, dispatcher: Dispatcher, pace: Pace, clock: Callable[[], datetime] = utcnow
) -> None:
    with despite_outage():
        with _apart():
            clock_steps.follow(store, clock)
        for sweep in SWEEPS[pace]:
            with _apart():
                now = clock()
                if pace is Pace.MINUTE and clock_steps.has_just_leapt(store, now=now):
                    return
                dispatcher.send(sweep(store, now=now))


@contextmanager
def _apart() -> Iterator[None]:
    """After one sweep's crash the others still run. An outage ends the pass."""
    try:
        yield
    except Exception as error:
        if is_outage(error):
            raise
        log.exception("sweep.crashed")
