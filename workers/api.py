"""What a worker host says to the API."""

from contextlib import suppress
from typing import Any

from callboard.client.jobs import ClaimedJob
from callboard.client.transport import Transport, path
from callboard.common.errors import StaleIncarnation
from callboard.protocol.replica_reports import SentReplicaLog
from callboard.protocol.worker_messages import (
    Heartbeat,
    HeartbeatReply,
    Registration,
    SentLog,
    SentOutput,
    SentReport,
    Welcome,
)
from callboard.settings import Settings

_REPORT_TIMEOUT_SECONDS = 60


class Api:
    def __init__(self, settings: Settings, worker_id: str) -> None:
        # Each caller has its own way to try again, and none should be held up by another's.
        self.transport = Transport(
            settings.url,
            settings.require("cluster_token"),
            timeout=10,
            retries=0,
            ca_file=settings.ca_file,
        )
        self._own_way_to_redis = settings.worker_broker_url
        self.worker_id = worker_id
        self.incarnation: str | None = None

    def ping(self) -> None:
        """Raises unless the API answers. A heartbeat of no incarnation changes nothing."""
        with suppress(StaleIncarnation):
            route = path("workers", self.worker_id, "heartbeat")
            self.transport.call("POST", route, {"incarnation": "none"})

    def register(self, offer: Registration) -> Welcome:
        # A web that is starting holds calls until long after they have timed out here, and each
        # registration among them would end the one that had succeeded.
        self.ping()
        welcome: Welcome = self.transport.call(
            "POST", path("workers", self.worker_id, "register"), offer
        )
        self.incarnation = welcome["incarnation"]
        welcome["broker_url"] = self._own_way_to_redis or welcome["broker_url"]
        return welcome

    def heartbeat(self, holding: Heartbeat, timeout: float) -> HeartbeatReply:
        reply: HeartbeatReply = self._as_incarnation("heartbeat", holding, timeout)
        return reply

    def claim(self) -> ClaimedJob | None:
        job: ClaimedJob | None = self._as_incarnation("claim")["job"]
        return job

    def report(self, job_id: str, report: SentReport) -> None:
        """Needs only the lease in the report, so it outlasts a restart."""
        route = path("jobs", job_id, "report")
        self.transport.call("POST", route, report, timeout=_REPORT_TIMEOUT_SECONDS)

    def send_log(self, job_id: str, log: SentLog) -> None:
        self.transport.call("POST", path("jobs", job_id, "log"), log)

    def send_output(self, job_id: str, piece: SentOutput) -> None:
        self.transport.call("POST", path("jobs", job_id, "output"), piece)

    def send_replica_log(self, piece: SentReplicaLog) -> None:
        self.transport.call("POST", path("workers", self.worker_id, "replica-log"), piece)

    def sign_off(self) -> None:
        self._as_incarnation("sign-off", timeout=3)
        self.incarnation = None

    def _as_incarnation(
        self, action: str, body: Heartbeat | None = None, timeout: float | None = None
    ) -> Any:
        if self.incarnation is None:
            raise StaleIncarnation("the worker is not registered")
        route = path("workers", self.worker_id, action)
        signed = {"incarnation": self.incarnation, **(body or {})}
        return self.transport.call("POST", route, signed, timeout=timeout)
