"""Runs one claimed job."""

import logging
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from callboard.client.jobs import ClaimedJob, Recipe
from callboard.common.errors import CallboardError, Removed, Unavailable
from callboard.common.ids import digest
from callboard.protocol.file_refs import FileRef
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Status
from callboard.protocol.stages import Stage
from workers.autograding import Grader
from workers.autograding.unpacking import unpack_bundle
from workers.cache import FileCache
from workers.sandbox import Sandbox
from workers.sandbox.output import OnOutput

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1

# Gives whatever takes a job's output while it runs.
Listen = Callable[[ClaimedJob], AbstractContextManager[OnOutput | None]]


class JobRunner:
    def __init__(self, sandbox: Sandbox, grader: Grader, cache: FileCache, listen: Listen) -> None:
        self._sandbox = sandbox
        self._grader = grader
        self._cache = cache
        self._listen = listen

    def run(self, job: ClaimedJob, stop: threading.Event) -> Report:
        """Never raises: whatever goes wrong outside the sandbox is this host's fault."""
        began_at = time.monotonic()
        report = self._run(job, stop)
        return self._sandbox.shortages.explaining(report, began_at)

    def _run(self, job: ClaimedJob, stop: threading.Event) -> Report:
        try:
            with self._listen(job) as on_output:
                run = self._grade_despite_outage if "autograder" in job else self._run_stages
                return run(job, stop, on_output)
        except Exception as error:
            self._sandbox.shortages.note_error(error)
            if isinstance(error, OSError | CallboardError):  # the machine's trouble, not a bug
                log.warning("job.failed", extra={"job": job["id"], "error": error})
            else:
                log.exception("job.crashed", extra={"job": job["id"]})
            return Report(Status.HOST_ERROR, detail=f"{type(error).__name__}: {error}")

    def _run_stages(self, job: Recipe, stop: threading.Event, on_output: OnOutput | None) -> Report:
        stages = [Stage.from_sent(stage) for stage in job["stages"]]
        with self._sandbox.workspace() as workspace:
            return self._sandbox.run(stages, workspace, stop=stop, on_output=on_output)

    def _grade_despite_outage(
        self, job: Recipe, stop: threading.Event, on_output: OnOutput | None
    ) -> Report:
        """Files that the API can't serve are no fault of this host. The lease bounds the wait."""
        while True:
            try:
                return self._grade(job, stop, on_output)
            except Removed as error:
                return Report(Status.GRADER_ERROR, detail=f"the submission's {error}")
            except Unavailable:
                if stop.wait(_RETRY_SECONDS):
                    return Report(Status.CANCELLED)

    def _grade(self, job: Recipe, stop: threading.Event, on_output: OnOutput | None) -> Report:
        """The autograder is cached. A student's work is not: its file has no name on this disk."""
        handed_in = job["submission"]["file"]
        assert handed_in is not None  # a job with no file ends without a worker
        with (
            self._bundle(job["autograder"]["file"]) as bundle,
            tempfile.TemporaryFile() as submission,
        ):
            self._cache.download(handed_in, submission)
            return self._grader.grade(job, bundle, submission, stop=stop, on_output=on_output)

    def _bundle(self, file: FileRef) -> AbstractContextManager[Path]:
        def fill(folder: Path) -> None:
            with tempfile.TemporaryFile(dir=folder.parent) as zipped:
                self._cache.download(file, zipped)
                unpack_bundle(zipped, folder)

        # Not the file's own hash, which is the key of a copy with nothing mended.
        key = digest(f"autograder {file['sha256']}")
        return self._cache.unchanged_entry(key, fill)
