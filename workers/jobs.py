"""Runs one claimed job."""

import logging
import threading

from callboard.client.transport import Json
from callboard.grading.reports import Report
from callboard.grading.stages import Stage
from callboard.grading.states import Status
from workers.sandbox import Sandbox

log = logging.getLogger(__name__)


class JobRunner:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox

    def run(self, job: Json, stop: threading.Event) -> Report:
        """Never raises: whatever goes wrong outside the sandbox is this host's fault."""
        try:
            stages = [Stage.from_config(stage) for stage in job["stages"]]
            with self._sandbox.workspace() as workspace:
                return self._sandbox.run(stages, workspace, stop=stop)
        except Exception as error:
            log.exception("job.crashed", extra={"job": job["id"]})
            return Report(Status.HOST_ERROR, detail=f"{type(error).__name__}: {error}")
