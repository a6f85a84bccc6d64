"""Results that the API has not yet accepted. They wait on disk, and are sent until it does."""

import json
import logging
import threading
from pathlib import Path

from callboard.client.transport import Json
from callboard.errors import CallboardError, Invalid, LeaseLost, NotFound, TooLarge
from workers.api import Api

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5
_FINAL_REFUSALS = (LeaseLost, NotFound, Invalid, TooLarge)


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

    def deliver(self, job_id: str, report: Json) -> None:
        if self._send(job_id, report):
            return
        part = self._directory / f"{report['lease']}.part"
        try:
            part.write_text(json.dumps({"job": job_id, "report": report}))
            part.replace(part.with_suffix(".json"))
        except OSError as error:  # heartbeats then omit the lease, and the job runs again
            log.error("result.lost", extra={"job": job_id, "error": error})

    def flush(self) -> None:
        """Send what waits, until the API fails to take one."""
        with self._flushing:
            for file in list(self._directory.glob("*.json")):
                try:
                    waiting = json.loads(file.read_text())
                except ValueError:  # cut short by a power failure
                    log.error("result.lost", extra={"file": file.name})
                else:
                    if not self._send(waiting["job"], waiting["report"]):
                        return
                file.unlink()

    def keep_flushing(self, stopped: threading.Event) -> None:
        while not stopped.wait(_RETRY_SECONDS):
            self.flush()

    def _send(self, job_id: str, report: Json) -> bool:
        """Whether the report is dealt with: accepted, or refused for good."""
        try:
            self._api.report(job_id, report)
        except _FINAL_REFUSALS as error:
            log.warning("result.refused", extra={"job": job_id, "error": error})
        except CallboardError:
            return False
        return True
