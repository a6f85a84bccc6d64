"""Runs `[[tests]]`, each in a sandbox that holds no answer, no other test's input and no score."""

import dataclasses
import re
import shutil
import threading
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from callboard.common import limits
from callboard.common.errors import TooLarge
from callboard.common.text import quoted
from callboard.formats.autograders import comparing, verdicts
from callboard.formats.autograders.grades import Check, Grade
from callboard.formats.autograders.scoring import scored, with_grade
from callboard.formats.autograders.spec import Autograder, JudgedTest
from callboard.protocol.job_reports import Report, StageEnding
from callboard.protocol.job_states import RAN_WELL, Status
from callboard.protocol.stages import Stage
from workers.autograding import copies
from workers.sandbox import Sandbox, Workspace
from workers.sandbox.output import OnOutput
from workers.sandbox.workspace import JOB

_INPUT = "/opt/callboard/input"
_NOT_FOUND = 127
_PROGRAM_ON_PATH = re.compile(r"(?:^|[;&|(\n])\s*(?:exec +)?(\w[\w.+-]*)(?![^\s;&|)])")


class _NoVerdict(Exception):
    """What went wrong is not the student's doing, so the job gets no score."""

    def __init__(self, report: Report) -> None:
        self.report = report


@dataclasses.dataclass(frozen=True)
class Judge:
    """Of one submission, which `workspace` holds."""

    sandbox: Sandbox
    autograder: Autograder
    source: Path
    workspace: Workspace
    stop: threading.Event

    def grade(
        self, stages: Sequence[Stage], absent: list[str], on_output: OnOutput | None
    ) -> Report:
        """Only the builds' output is logged: a test's could give its input away."""
        *builds, shared = stages
        self.workspace.working_directory = str(JOB)  # in an image too
        copies.provide(self.source, self.autograder.provide, self.workspace)
        report = self.sandbox.run(builds, self.workspace, stop=self.stop, on_output=on_output)
        if not report.success:
            return scored(self.autograder, report, list, absent)
        try:
            copies.check_size(self.workspace)
        except TooLarge as error:
            report = dataclasses.replace(report, success=False, detail=str(error))
            return with_grade(report, Grade(0, output=f"Stopped: {error}."), absent)
        started = time.monotonic()
        try:
            checks, digest = self._run_all(shared)
        except _NoVerdict as why:
            return dataclasses.replace(
                why.report, stages=report.stages, stdout=report.stdout, stderr=report.stderr
            )
        ending = _ending(time.monotonic() - started, digest)
        report = dataclasses.replace(report, stages=[*report.stages, ending])
        return with_grade(report, verdicts.grade_of(checks, report.stdout + report.stderr), absent)

    def _run_all(self, shared: Stage) -> tuple[list[Check], str | None]:
        checks, digest = [], None
        for test in self.autograder.tests:
            with self._workspace_for(test) as workspace:
                trial = self._try(test, _stage_of(test, shared), workspace)
            checks += verdicts.judge(test, trial)
            digest = trial.report.stages[0]["image_digest"]
        return checks, digest

    def _workspace_for(self, test: JudgedTest) -> AbstractContextManager[Workspace]:
        if test.keeps_files:
            return nullcontext(self.workspace)
        return copies.fresh_copy(self.sandbox, self.workspace)

    def _try(self, test: JudgedTest, stage: Stage, workspace: Workspace) -> verdicts.Trial:
        copies.provide(self.source, test.provide, workspace)
        given = self._give_input(test, workspace)
        printed = bytearray()

        def keep(stream: str, chunk: bytes) -> None:
            if stream == "stdout" and len(printed) <= limits.TEST_OUTPUT_BYTES:
                printed.extend(chunk)

        redirect = f"exec <{_INPUT}; " if given else ""
        report = self._run(stage, redirect + test.run, workspace, keep)
        if report.stages[0]["exit_code"] == _NOT_FOUND != test.exit_code:
            self._check_installed(test, stage, workspace, report.stdout + report.stderr)
        expected = comparing.expected_of(test, lambda name: (self.source / name).read_bytes())
        junit = None
        with suppress(TooLarge):
            junit = test.junit_file and workspace.read(test.junit_file, limits.RESULTS_FILE_BYTES)
        return verdicts.Trial(report, bytes(printed), given, expected, junit or b"")

    def _give_input(self, test: JudgedTest, workspace: Workspace) -> bytes:
        """Gives its start."""
        if not (test.stdin or test.stdin_file):
            return b""
        file = workspace.path.with_name("input")  # beside /job, and removed with it
        if test.stdin_file:
            shutil.copyfile(self.source / test.stdin_file, file)
        else:
            file.write_bytes(test.stdin.encode())
        file.chmod(0o644)
        if all(bind.source != file for bind in workspace.binds):
            workspace.bind(file, _INPUT)
        with file.open("rb") as given:
            return given.read(limits.TEST_OUTPUT_BYTES)

    def _check_installed(
        self, test: JudgedTest, stage: Stage, workspace: Workspace, said: str
    ) -> None:
        """An interpreter that this machine lacks must not fail the whole class.

        A student can print what a shell would, so the program is looked for too.
        """
        for name in _PROGRAM_ON_PATH.findall(test.run):
            is_missed = f"{name}: not found" in said or f"{name}: command not found" in said
            if is_missed and not self._run(stage, f"command -v {name}", workspace).success:
                why = f"the tests need {quoted(name)}, which was not found"
                raise _NoVerdict(Report(Status.GRADER_ERROR, detail=why))

    def _run(
        self, stage: Stage, script: str, workspace: Workspace, on_output: OnOutput | None = None
    ) -> Report:
        stage = dataclasses.replace(stage, entrypoint=("/bin/sh", "-ec", script))
        report = self.sandbox.run([stage], workspace, stop=self.stop, on_output=on_output)
        if report.status not in RAN_WELL:
            why = "a test" + report.detail.removeprefix("stage 1")
            raise _NoVerdict(dataclasses.replace(report, detail=why))
        return report


def _stage_of(test: JudgedTest, shared: Stage) -> Stage:
    env = shared.env | test.settings.get("env", {})
    return dataclasses.replace(shared, **test.settings | {"env": env})


def _ending(seconds: float, image_digest: str | None) -> StageEnding:
    """Of the stage that stands for all the tests. Front ends see it, so it tells of none."""
    return {
        "ending": "exited",
        "success": True,
        "exit_code": 0,
        "seconds": round(seconds, 3),
        "peak_memory_bytes": None,
        "image_digest": image_digest,
    }
