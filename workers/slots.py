"""The worker's grading slots. Each claims and runs jobs until it is refused."""

import logging
import threading
from collections.abc import Callable, Iterable

from callboard.client.jobs import ClaimedJob
from callboard.common.documents import to_document
from callboard.common.errors import CallboardError
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Status
from callboard.protocol.worker_messages import SentLog
from workers.admission import Admission
from workers.api import Api
from workers.jobs import JobRunner
from workers.outbox import Outbox
from workers.sandbox.endings import Stopped, Voided
from workers.slow_start import SlowStart

log = logging.getLogger(__name__)

_RECHECK_SECONDS = 0.1


class Slots:
    def __init__(
        self,
        count: int,
        api: Api,
        runner: JobRunner,
        outbox: Outbox,
        on_host_error: Callable[[], None],
        admission: Admission,
    ) -> None:
        self._admission = admission
        self._on_host_error = on_host_error
        self._count = count
        self._api = api
        self._runner = runner
        self._outbox = outbox
        self._changed = threading.Condition()
        self._slow_start = SlowStart()
        self._in_use = 0
        self._open = True
        self._abandoned = False
        self._stops: dict[str, threading.Event] = {}  # by lease

    def work(self) -> None:
        """Answer a ticket: wait for a slot, and use it until there is nothing to claim."""
        with self._changed:
            self._changed.wait_for(lambda: self._in_use < self._count or not self._open)
            self._in_use += 1
        self._use_slot()

    def fill(self) -> None:
        """Put every idle slot to work, with no ticket: a heartbeat's reply said that jobs wait."""
        with self._changed:
            idle = max(0, self._count - self._in_use)
            self._in_use += idle
        for _ in range(idle):
            threading.Thread(target=self._use_slot, name="slot", daemon=True).start()

    def resize(self, count: int) -> None:
        """Running jobs go on; a slot too many claims no further one."""
        with self._changed:
            self._count = count
            self._changed.notify_all()

    def leases(self) -> list[str]:
        """In this order a lease on its way to the outbox is never missed."""
        with self._changed:
            running = list(self._stops)
        return list({*running, *self._outbox.leases()})

    def revoke(self, leases: Iterable[str]) -> None:
        """Kill these leases' jobs, and report no result of them."""
        with self._changed:
            for lease in leases:
                if lease in self._stops:
                    self._stops[lease].set()

    def close(self) -> None:
        """Claim no more."""
        with self._changed:
            self._open = False
            self._changed.notify_all()

    @property
    def idle(self) -> bool:
        return not self._in_use

    def abandon(self, timeout: float) -> None:
        """Kill every job, also one whose claim is under way, and wait for their clean-up."""
        with self._changed:
            self._abandoned = True
            self.revoke(self._stops)
            self._changed.wait_for(lambda: self.idle, timeout)

    def _use_slot(self) -> None:
        try:
            with self._slow_start.turn():
                while self._may_claim() and (job := self._api.claim()):
                    self._run(job)
        except CallboardError as error:  # the next ticket or heartbeat tries again
            log.debug("claim.failed", extra={"error": error})
        finally:
            with self._changed:
                self._in_use -= 1
                self._changed.notify_all()

    def _may_claim(self) -> bool:
        """Waits while other jobs hold the room, which leaves the queue to other workers."""
        while self._open and self._in_use <= self._count:
            busy = self._admission.busy
            if self._admission.is_open():
                return True
            if not busy:
                break
            with self._changed:
                self._changed.wait(_RECHECK_SECONDS)
        return False

    def _run(self, job: ClaimedJob) -> None:
        lease, stop = job["lease"], threading.Event()
        with self._changed:
            if self._abandoned:
                return
            self._stops[lease] = stop
        try:
            report = self._run_in_turn(job, stop)
            if report.status is Status.HOST_ERROR:
                self._on_host_error()
            if not stop.is_set():
                self._outbox.deliver(job["id"], to_document(report) | {"lease": lease})
            elif not self._abandoned:
                self._send_log(job, report)
            fields = {"worker": self._api.worker_id, "job": job["id"], "status": report.status}
            log.info("job.ran", extra=fields)
        finally:
            with self._changed:
                del self._stops[lease]

    def _run_in_turn(self, job: ClaimedJob, stop: threading.Event) -> Report:
        try:
            with self._admission.turn(job, stop):
                return self._runner.run(job, stop)
        except Stopped:
            return Report(Status.CANCELLED)
        except Voided as error:
            return Report(Status.HOST_ERROR, detail=str(error), void=error.cause)

    def _send_log(self, job: ClaimedJob, report: Report) -> None:
        """Tried once: no result depends on it."""
        printed = SentLog(lease=job["lease"], stdout=report.stdout, stderr=report.stderr)
        try:
            self._api.send_log(job["id"], printed)
        except CallboardError as error:
            log.warning("log.lost", extra={"job": job["id"], "error": error})
