"""Grading on the caller's own machine, with no server."""

import hashlib
import logging
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, as_completed, wait
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from callboard.client.jobs import Recipe
from callboard.common import limits
from callboard.common.clock import utcnow
from callboard.common.errors import Unavailable
from callboard.common.ids import random_id
from callboard.formats.autograders.crashes import as_students_zero
from callboard.formats.autograders.spec import Autograder
from callboard.formats.submissions.records import Submission, ungraded
from callboard.processes import programs
from callboard.protocol.file_refs import FileRef
from callboard.protocol.job_reports import Report, ReportFields
from callboard.protocol.job_states import Status
from callboard.protocol.room import Rerun, rerun_after
from callboard.protocol.stages import BUBBLEWRAP, Stage, StageConfig
from workers.admission import Admission
from workers.autograding.environments import Environments
from workers.autograding.grader import Grader
from workers.autograding.unpacking import unpack_bundle
from workers.sandbox import Sandbox
from workers.sandbox.endings import Stopped, Voided

log = logging.getLogger(__name__)


def local_sandbox(stages: Iterable[StageConfig]) -> Sandbox:
    """Raises `Unavailable`, with advice, if this machine can't run the stages."""
    runners = {Stage.from_sent(stage).runner for stage in stages}
    folder = programs.cache_folder()
    bwrap = programs.find("bwrap") if BUBBLEWRAP in runners else None
    # The caller is the operator here, so a stage that asks for the network gets it.
    sandbox = Sandbox(folder / "sandbox", owner="local", allow_network=True, bwrap=bwrap)
    sandbox.clean_up()
    for runner, problem in sandbox.probe().problems.items():
        if runner in runners:
            raise Unavailable(f"{runner} does not work here: {problem}")
    return sandbox


def local_grader(sandbox: Sandbox) -> Grader:
    folder = programs.cache_folder() / "environments"
    return Grader(sandbox, Environments(folder, sandbox, networking=True))


def _file_ref(content: IO[bytes]) -> FileRef:
    content.seek(0)
    sha256 = hashlib.file_digest(content, "sha256").hexdigest()  # type: ignore[call-overload]
    return {"id": random_id(), "sha256": sha256, "size": content.seek(0, os.SEEK_END)}


class LocalRun:
    def __init__(self, name: str, autograder: Autograder, bundle: Path, file: FileRef) -> None:
        self.stop = threading.Event()  # once set, what is left ends as cancelled
        self.is_proven = False  # the solution has passed here, so a crash is the student's
        self._sandbox = local_sandbox(autograder.stages)
        self._grader = local_grader(self._sandbox)
        self._admission = Admission(programs.cache_folder())
        self._admission.measure()
        self._bundle = bundle
        self._zips: dict[str, IO[bytes]] = {}  # by id, until they are graded
        self._job: Recipe = {
            "id": "",
            "course": "local",
            "assignment": name,
            "stages": autograder.stages,
            "autograder": {"spec": autograder.to_json(), "file": file},
        }

    def keep(self, zipped: IO[bytes]) -> FileRef:
        """Hold a submission's zip for `grade`."""
        copy = tempfile.SpooledTemporaryFile(limits.MIB)  # noqa: SIM115
        shutil.copyfileobj(zipped, copy)
        file = _file_ref(copy)
        self._zips[file["id"]] = copy
        return file

    def grade(self, submission: Submission) -> ReportFields:
        """The report on one submission. Never raises."""
        if submission["file"] is None:
            return ungraded(submission)
        received = submission | {"received_at": utcnow().isoformat()}
        job = self._job | {"id": random_id(), "submission": received}
        with self._zips.pop(submission["file"]["id"]) as zipped:
            report = self._until_it_counts(job, zipped)
        return cast(ReportFields, vars(as_students_zero(report) if self.is_proven else report))

    def grade_all(
        self, submissions: Iterable[Submission], slots: int
    ) -> Iterator[tuple[Submission, ReportFields]]:
        """Each submission with its report, as they end. Only a few are held at a time."""
        waiting: dict[Future[ReportFields], Submission] = {}
        with ThreadPoolExecutor(slots) as pool, self._stopping_on_error():
            for submission in submissions:
                waiting[pool.submit(self.grade, submission)] = submission
                if len(waiting) >= 2 * slots:
                    for done in wait(waiting, return_when=FIRST_COMPLETED).done:
                        yield waiting.pop(done), done.result()
            for done in as_completed(waiting):
                yield waiting[done], done.result()

    def _until_it_counts(self, job: Recipe, zipped: IO[bytes]) -> Report:
        """As on a fleet, a voided attempt is repeated while the next can be given more room."""
        rerun: Rerun = {}
        while True:
            try:
                with self._admission.turn({**job, "lease": "", "rerun": rerun}, self.stop):
                    report = self._attempt(job, zipped)
            except Stopped:
                return Report(Status.CANCELLED)
            except Voided:  # its turn has not come yet
                continue
            if not report.void:
                return report
            before, rerun = rerun, rerun_after(report.void, rerun, job["stages"])
            if rerun == before:
                return report

    def _attempt(self, job: Recipe, zipped: IO[bytes]) -> Report:
        if self.stop.is_set():
            raise Stopped
        began_at = time.monotonic()
        try:
            report = self._grader.grade(job, self._bundle, zipped, stop=self.stop)
        except Exception as error:
            log.debug("job.crashed", exc_info=True)
            self._sandbox.shortages.note_error(error)
            report = Report(Status.HOST_ERROR, detail=f"{type(error).__name__}: {error}")
        return self._sandbox.shortages.explaining(report, began_at)

    @contextmanager
    def _stopping_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.stop.set()
            raise


@contextmanager
def local_run(name: str, autograder: Autograder, bundle: IO[bytes]) -> Iterator[LocalRun]:
    file = _file_ref(bundle)
    with tempfile.TemporaryDirectory(prefix="callboard-") as scratch:
        unpack_bundle(bundle, Path(scratch, "bundle"))
        yield LocalRun(name, autograder, Path(scratch, "bundle"), file)
