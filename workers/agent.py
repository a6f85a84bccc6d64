"""The agent: registers the worker, sends its heartbeats, and does what the replies say."""

import logging
import math
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from callboard.common.errors import (
    CallboardError,
    DuplicateWorker,
    StaleIncarnation,
    Unavailable,
    WorkerRemoved,
)
from callboard.protocol.worker_messages import Heartbeat, HeartbeatReply, Registration
from callboard.protocol.worker_states import WorkerStatus
from callboard.settings import Settings, broker, logs
from workers import agent_socket
from workers.api import Api
from workers.components import Components
from workers.consumers import Consumers
from workers.host import Host, occupy
from workers.outbox import Outbox
from workers.replicas import Replicas
from workers.shutdown import Shutdown
from workers.slots import Slots

log = logging.getLogger(__name__)

_TEND_SECONDS = 0.25
_RETRY_SECONDS = 0.5
_FIRST_CONTACT_SECONDS = 15  # the API may be starting at the same moment
_KILL_SECONDS = 10


def main(settings: Settings, host: Host) -> None:
    logs.configure("worker", settings)
    with occupy(host.directory) as key:
        shutdown = Shutdown()
        signal.signal(signal.SIGTERM, lambda *_: shutdown.signal(within=settings.drain_deadline))
        signal.signal(signal.SIGINT, lambda *_: shutdown.signal(within=0))
        Agent(settings, host, key, shutdown).run()


class Agent:
    def __init__(self, settings: Settings, host: Host, key: str, shutdown: Shutdown) -> None:
        self._shutdown = shutdown
        self._host = host
        self._key = key
        self._api = Api(settings, host.id)
        self._url, self._ca_file = settings.url, settings.ca_file
        components = Components(settings, host, self._api)
        self._live_logs = components.live_logs
        self._gpus = components.for_replicas.gpus
        self._sandbox, self._checks = components.sandbox, components.checks
        self._outbox = Outbox(host.directory / "outbox", self._api)
        self._admission = components.admission
        self._slots = Slots(
            host.slots,
            self._api,
            components.runner,
            self._outbox,
            self._checks.doubt,
            self._admission,
        )
        self._consumers: Consumers | None = None
        self._interval = settings.heartbeat_interval
        self._nudged = threading.Event()
        self._replicas = Replicas(
            host.id, components.for_replicas, self._nudged.set, self._api.send_replica_log
        )
        self._stopped = threading.Event()
        self._said_goodbye = False
        self._cut_off_by: type[CallboardError] | None = None

    def run(self) -> None:
        self._sandbox.clean_up()
        self._checks.run()
        commands: dict[str, Callable[..., object]] = {
            "work": self._slots.work,
            "nudge": self._nudged.set,
            "settle": self._replicas.settle,
            "describe": self._describe,
        }
        with agent_socket.serving(commands):
            try:
                self._join_for_the_first_time()
                _in_background(self._outbox.keep_flushing, self._stopped)
                _in_background(self._checks.keep_running, lambda: self._interval, self._nudged.set)
                self._work()
            finally:
                self._shut_down()

    def _describe(self) -> dict[str, object]:
        """For `callboard doctor`, whose own user and cgroup say nothing of this process's."""
        probe = self._checks.probe
        return {
            "id": self._host.id,
            "url": self._url,
            "connected": self._api.incarnation is not None and not self._cut_off_by,
            "sandbox": {
                "limits": probe.limits,
                "problems": probe.problems,
                "killed_together": probe.killed_together,
            },
        }

    def _join_for_the_first_time(self) -> None:
        """An API that never answers may be a wrong address. One that has is waited for."""
        give_up_at, logged = time.monotonic() + _FIRST_CONTACT_SECONDS, None
        while not self._shutdown.signalled:
            self._host.stamp("heartbeat-tried")
            try:
                self._api.ping()
                give_up_at = math.inf
                self._send_kept_results()
                self._register()
                return
            except Unavailable as error:
                if time.monotonic() >= give_up_at:
                    raise
                if str(error) != logged:
                    logged = str(error)
                    log.warning("worker.waiting", extra={"worker": self._host.id, "why": error})
                time.sleep(_RETRY_SECONDS)

    def _send_kept_results(self) -> None:
        """Before registering, which ends their leases."""
        try:
            self._outbox.flush()
        except CallboardError as error:  # a proxy may drop this one, however often it is sent
            log.warning("result.unsent", extra={"error": error})

    def _work(self) -> None:
        next_beat = 0.0
        while not self._ready_to_leave():
            if (nudged := self._nudged.is_set()) or time.monotonic() >= next_beat:
                self._nudged.clear()
                started = time.monotonic()
                # A nudge's news may be of a job whose claim is still on its way here.
                settled = self._exchange() and not nudged
                pause = self._interval if settled else min(self._interval, _RETRY_SECONDS)
                next_beat = started + pause
            if self._consumers:
                self._consumers.tend()
            self._nudged.wait(min(_TEND_SECONDS, next_beat - time.monotonic()))

    def _ready_to_leave(self) -> bool:
        if (seconds_left := self._shutdown.seconds_left) is None:
            return False
        if self._shutdown.signalled and not self._said_goodbye:
            self._said_goodbye = True
            self._slots.close()
            self._nudged.set()
        if self._api.incarnation is None:
            return True  # it was presumed dead, so nothing that it holds counts
        if self._cut_off_by and self._shutdown.signalled:
            self._replicas.close()  # no word will come that others have taken over
        finished = self._slots.idle and not self._outbox.leases() and self._replicas.idle
        return finished or not seconds_left

    def _exchange(self) -> bool:
        """One heartbeat, after registering again if need be. Says whether it was answered."""
        self._host.stamp("heartbeat-tried")
        try:
            if self._api.incarnation is None:
                self._register()
            holding: Heartbeat = {
                "checks": self._checks.found,
                "leaving_within": self._shutdown.seconds_left if self._shutdown.signalled else None,
                "leases": self._slots.leases(),
                "waited": self._admission.waited(),
                "room": self._admission.measure(),
                "replicas": self._replicas.held(),
                "model_files": self._replicas.idle_files(),
            }
            self._obey(self._api.heartbeat(holding, timeout=max(self._interval, 2)))
        except StaleIncarnation:
            log.warning("worker.presumed_dead", extra={"worker": self._host.id})
            self._api.incarnation = None
            self._slots.revoke(self._slots.leases())
            self._replicas.obey([])
            return False
        except (DuplicateWorker, WorkerRemoved):
            raise  # another host took the id while this one was away, or an operator did
        except CallboardError as error:
            if type(error) is not self._cut_off_by:  # an outage may end in a refused token
                log.warning("api.unreachable", extra={"worker": self._host.id, "error": error})
            self._cut_off_by = type(error)
            return False
        self._cut_off_by = None
        self._host.stamp("heartbeat-answered")
        return True

    def _register(self) -> None:
        welcome = self._api.register(self._offer())
        log.info("worker.registered", extra={"worker": self._host.id, "pool": welcome["pool"]})
        self._interval = welcome["interval"]
        broker_url = broker.verified(welcome["broker_url"], self._ca_file)
        self._replicas.broker_url = broker_url
        if self._consumers:
            self._consumers.close()
        self._consumers = Consumers(self._host.id, self._host.slots, welcome["pool"], broker_url)

    def _offer(self) -> Registration:
        return {
            "hostname": self._host.hostname,
            "slots": self._host.slots,
            "labels": self._host.labels,
            **self._checks.found,
            "memory_bytes": self._host.model_memory or psutil.virtual_memory().total,
            "gpus": self._gpus.devices,
            "key": self._key,
        }

    def _obey(self, reply: HeartbeatReply) -> None:
        self._interval = reply["interval"]
        self._slots.revoke(reply["revoked"])
        self._live_logs.follow(reply["followed"])
        self._replicas.discard(reply["deleted_files"])
        self._replicas.obey(reply["replicas"])
        self._shutdown.order(reply["leave_within"])
        self._slots.resize(reply["slots"] or 0)
        taking_work = reply["status"] == WorkerStatus.ACTIVE and not self._shutdown.signalled
        if self._consumers:
            self._consumers.move_to(reply["pool"])
            self._consumers.take_tickets(taking_work)
        if taking_work and reply["work_waiting"]:
            self._slots.fill()

    def _shut_down(self) -> None:
        self._stopped.set()
        self._slots.close()
        if self._consumers:
            self._consumers.close()
        self._slots.abandon(_KILL_SECONDS)
        self._replicas.kill(_KILL_SECONDS)
        with suppress(CallboardError):  # unheard, it expires instead
            self._api.sign_off()
        self._checks.close(_KILL_SECONDS)


def _in_background(target: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=target, args=arguments, daemon=True).start()
