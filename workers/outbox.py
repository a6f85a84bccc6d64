"""Results that the API has not yet accepted. They wait on disk, and are sent until it does."""

import json
import logging
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

from callboard.common import limits
from callboard.common.errors import (
    CallboardError,
    Invalid,
    LeaseLost,
    NotFound,
    TooLarge,
    WrongWorker,
)
from callboard.common.text import cut_middle
from callboard.protocol.job_states import Status
from callboard.protocol.worker_messages import SentReport
from workers.api import Api

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5
_SHORT_TEXT_BYTES = 16 * limits.KIB


class Outbox:
    def __init__(self, directory: Path, api: Api) -> None:
        self._directory = directory
        self._api = api
        self._flushing = threading.Lock()
        directory.mkdir(mode=0o700, exist_ok=True)
        for half_written in directory.glob("*.part"):
            half_written.unlink()

    def leases(self) -> list[str]:
        return [file.stem for file in self._directory.glob("*.json")]

    def deliver(self, job_id: str, report: SentReport) -> None:
        with suppress(CallboardError):
            self._send(job_id, report)
            return
        part = self._directory / f"{report['lease']}.part"
        try:
            self._directory.mkdir(mode=0o700, exist_ok=True)  # someone may have removed it
            part.write_text(json.dumps({"job": job_id, "report": report}))
            part.replace(part.with_suffix(".json"))
        except OSError as error:  # heartbeats then omit the lease, and the job runs again
            log.error("result.lost", extra={"job": job_id, "error": error})

    def flush(self) -> None:
        """Send what waits. Raises at the first that the API fails to take."""
        with self._flushing:
            for file in list(self._directory.glob("*.json")):
                try:
                    waiting = json.loads(file.read_text())
                except ValueError:  # cut short by a power failure
                    log.error("result.lost", extra={"file": file.name})
                else:
                    self._send(waiting["job"], waiting["report"])
                file.unlink()

    def keep_flushing(self, stopped: threading.Event) -> None:
        while not stopped.wait(_RETRY_SECONDS):
            with suppress(CallboardError):
                self.flush()

    def _send(self, job_id: str, report: SentReport) -> None:
        """Raises unless the report is dealt with: accepted, or refused for good."""
        try:
            self._send_what_is_taken(job_id, report)
        except (LeaseLost, NotFound, Invalid, TooLarge, WrongWorker) as error:
            log.warning("result.refused", extra={"job": job_id, "error": error})

    def _send_what_is_taken(self, job_id: str, report: SentReport) -> None:
        """With no report at all the job would run, and be refused, for ever."""
        for shorten in (False, True):
            try:
                self._api.report(job_id, _shortened(report) if shorten else report)
                return
            except (Invalid, TooLarge) as error:  # as by a proxy that limits bodies
                why = f"its result was refused: {error}"
                log.warning("result.refused", extra={"job": job_id, "error": error})
        failed = SentReport(lease=report["lease"], status=Status.GRADER_ERROR, detail=why)
        self._api.report(job_id, failed)


def _shortened(report: SentReport) -> SentReport:
    """The same status and scores, with little text."""
    cut = partial(cut_middle, max_bytes=_SHORT_TEXT_BYTES)
    short = report | {"stdout": cut(report["stdout"]), "stderr": cut(report["stderr"])}
    if grade := report["grade"]:
        tests = [test | {"output": ""} for test in grade["tests"]]
        short["grade"] = grade | {"output": cut(grade["output"]), "tests": tests}
    return short
