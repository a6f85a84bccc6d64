"""One interface over both runners."""

import contextlib
import copy
import dataclasses
import functools
import hashlib
import logging
import math
import threading
from collections.abc import Sequence
from pathlib import Path

from callboard.common import limits
from callboard.common.text import quoted
from callboard.protocol.job_reports import Report, StageEnding
from callboard.protocol.job_states import Status
from callboard.protocol.stages import (
    BUBBLEWRAP,
    DOCKER,
    HOST_IMAGE,
    NETWORK,
    PRIVILEGED,
    QUOTAS,
    Stage,
)
from workers.sandbox import bubblewrap, capacity, cgroups, daemon
from workers.sandbox import workspace as workspaces
from workers.sandbox.containers import DockerRunner
from workers.sandbox.endings import (
    Ending,
    GraderFault,
    HostFault,
    StageResult,
    Stopped,
    Voided,
    one_line,
)
from workers.sandbox.images import Failures, ImageBuild
from workers.sandbox.output import OnOutput, Output
from workers.sandbox.shortages import Shortages
from workers.sandbox.watch import Watch
from workers.sandbox.workspace import Workspace

_log = logging.getLogger(__name__)
_TRIAL = Stage(HOST_IMAGE, entrypoint=("true",))


@dataclasses.dataclass(frozen=True)
class Probe:
    abilities: frozenset[str]
    limits: dict[str, dict[str, str]]  # runner, stage field: "kernel", "watched" or "advisory"
    problems: dict[str, str]  # why a runner does not work, and how to mend it
    killed_together: bool = False  # a kill for memory would take the worker with its jobs


class Sandbox:
    """Runs jobs for `owner` in folders below `directory`. Threads may share one."""

    def __init__(
        self,
        directory: Path,
        *,
        owner: str,
        allow_network: bool = False,
        allow_privileged: bool = False,
        bwrap: Path | None = None,
    ) -> None:
        self._directory = directory.resolve()
        self._allowed = {NETWORK: allow_network, PRIVILEGED: allow_privileged}
        # Two fleets on one machine may each have a worker of this name.
        tag = hashlib.sha256(ascii((owner, self._directory)).encode()).hexdigest()[:16]
        self._bubblewrap = bubblewrap.BubblewrapRunner(bwrap, tag)
        self._docker = DockerRunner(tag)
        self._failed_builds: Failures = {}
        self.shortages = Shortages()

    def allowing_network(self) -> "Sandbox":
        """The same sandbox, for a step that the worker trusts with the network."""
        trusting = copy.copy(self)
        trusting._allowed = {**self._allowed, NETWORK: True}
        return trusting

    def probe(self) -> Probe:
        """Tries each runner, and says what this host can offer now."""
        enforced, problems = {}, {}
        if problem := self._try_bubblewrap():
            problems[BUBBLEWRAP] = problem + bubblewrap.advice(problem, self._bubblewrap.bwrap)
        else:
            enforced[BUBBLEWRAP] = self._bubblewrap.limits()
        try:
            enforced[DOCKER] = self._docker.limits()
            self._remove_stray_containers()  # of a time when the daemon did not answer
        except HostFault as error:
            problems[DOCKER] = f"{error}; {daemon.advice(str(error))}"
        extras = {NETWORK: BUBBLEWRAP, PRIVILEGED: DOCKER}
        offered = {name for name in extras if self._allowed[name] and extras[name] in enforced}
        if DOCKER in enforced:
            offered.add(QUOTAS)
        together = bool(capacity.killed_together(cgroups.own_folders()))
        return Probe(frozenset({*enforced, *offered}), enforced, problems, together)

    def clean_up(self) -> None:
        """Removes the processes, cgroups, containers and folders of a crash. Live jobs stay."""
        in_use = functools.partial(workspaces.in_use, self._directory)
        bubblewrap.kill_stranded(self._directory, in_use)
        self._bubblewrap.clean_up(in_use)
        self._remove_stray_containers()
        workspaces.remove_abandoned(self._directory)

    def _remove_stray_containers(self) -> None:
        with contextlib.suppress(HostFault):  # the next `probe` tries again
            self._docker.clean_up(functools.partial(workspaces.in_use, self._directory))

    def workspace(self) -> contextlib.AbstractContextManager[Workspace]:
        """A fresh /job, removed on leaving. Raises `OSError` if the disk can't take it."""
        return workspaces.temporary(self._directory)

    def run(
        self,
        stages: Sequence[Stage],
        workspace: Workspace,
        *,
        stop: threading.Event,
        on_output: OnOutput | None = None,
    ) -> Report:
        """Runs the stages in order, up to the first that fails. Never raises."""
        return self._run(stages, workspace, stop, on_output)

    def build_image(
        self,
        setup: Stage,
        folder: Path,
        at: str,
        *,
        stop: threading.Event,
    ) -> tuple[str | None, Report]:
        """The name of an image: `setup.image`, with `folder` copied to `at` and `setup` run there.

        The folder above `at` then belongs to the image's user. It is built once for each content.
        With no name, the report says whose fault that is.
        """
        records = self._directory / "images"
        build = ImageBuild(self._docker, records, self._failed_builds, folder, at)
        with self.workspace() as workspace:
            report = self._run([setup], workspace, stop, on_output=None, build=build)
        if report.success:
            return build.name, report
        theirs = report.status in (Status.HOST_ERROR, Status.CANCELLED)
        status = report.status if theirs else Status.GRADER_ERROR
        detail = "the set-up" + report.detail.removeprefix("stage 1")
        return None, dataclasses.replace(report, status=status, detail=detail)

    def _run(
        self,
        stages: Sequence[Stage],
        workspace: Workspace,
        stop: threading.Event,
        on_output: OnOutput | None,
        build: ImageBuild | None = None,
    ) -> Report:
        output = Output(on_output)
        ran: list[StageEnding] = []
        status, detail, number = Status.GRADED, "", 1
        void = None
        try:
            given_bytes = _given_bytes(workspace)
            for number, stage in enumerate(stages, 1):  # noqa: B007
                watch = Watch(stage, workspace, stop, given_bytes, self.shortages)
                runner = build or (self._docker if stage.runner == DOCKER else self._bubblewrap)
                self._check_can_start(stage, stop)
                if runner is self._bubblewrap:
                    self._docker.take_back_files(workspace, watch)
                workspace.prepare_for_stage()
                result = runner.run(stage, workspace, watch, output.add if stage.logs else _ignore)
                result = watch.judged(result)
                ran.append(result.as_json())
                if not result.success:
                    status, detail = result.ending.status, f" {_explain(result, stage)}"
                    break
        except Exception as error:
            self.shortages.note_error(error)
            status, detail = _blame(error)
            void = error.cause if isinstance(error, Voided) else None
        detail = detail and f"stage {number}{detail}"
        printed = output.text("stdout"), output.text("stderr")
        return Report(status, not detail, detail, ran, *printed, void=void)

    def _check_can_start(self, stage: Stage, stop: threading.Event) -> None:
        if stop.is_set():
            raise Stopped
        _check_expressible(stage)
        for need in stage.needs:
            if not self._allowed.get(need, True):
                raise GraderFault(f"needs {need!r}, which this worker does not allow")

    def _try_bubblewrap(self) -> str:
        try:
            with self.workspace() as workspace:
                report = self.run([_TRIAL], workspace, stop=threading.Event())
        except OSError as error:
            self.shortages.note_error(error)
            return f"can't make a job's folder in {self._directory}: {error.strerror}"
        if report.success:
            return ""
        return one_line(f"{report.detail.removeprefix('stage 1: ')} {report.stderr}")


def _ignore(stream: str, chunk: bytes) -> None:
    pass


def _given_bytes(workspace: Workspace) -> float:
    given = workspace.disk_bytes()
    if given == math.inf:
        raise GraderFault(f"its files lie more than {limits.JOB_FOLDER_DEPTH} folders deep")
    return given


def _check_expressible(stage: Stage) -> None:
    """JSON can say things that a process can't be given."""
    for name in stage.env:
        if not name or "=" in name:
            raise GraderFault(f"{quoted(name)} can't be the name of a variable")
    total = 0
    for text in (*stage.entrypoint, *stage.variables):
        data = text.encode(errors="replace")
        if b"\0" in data or data.decode() != text:
            raise GraderFault(f"{quoted(text.split('=')[0])} has a NUL or a broken character")
        if len(data) > limits.STAGE_VALUE_BYTES:
            most = limits.spell_bytes(limits.STAGE_VALUE_BYTES)
            raise GraderFault(f"{quoted(text.split('=')[0])} is longer than {most}")
        total += len(data) + 9  # its pointer and its NUL
    if total > limits.STAGE_COMMAND_BYTES:
        most = limits.spell_bytes(limits.STAGE_COMMAND_BYTES)
        raise GraderFault(f"the entrypoint and the variables take more than {most}")


def _explain(result: StageResult, stage: Stage) -> str:
    memory, disk = map(limits.spell_bytes, (stage.memory_bytes, stage.disk_bytes))
    return {
        Ending.EXITED: f"exited with code {result.exit_code}",
        Ending.TIMED_OUT: f"passed its time limit of {stage.timeout:g} s",
        Ending.OUT_OF_MEMORY: f"passed its memory limit of {memory}",
        Ending.OUT_OF_DISK: f"passed its disk limit of {disk} "
        f"in at most {limits.JOB_FOLDER_DEPTH} levels of folders",
        Ending.CANCELLED: "was stopped",
    }[result.ending]


def _blame(error: Exception) -> tuple[Status, str]:
    if isinstance(error, Stopped):
        return Status.CANCELLED, " was stopped"
    if isinstance(error, GraderFault):
        return Status.GRADER_ERROR, f": {one_line(error)}"
    if not isinstance(error, HostFault | OSError):
        _log.error("the sandbox failed", exc_info=error)
    return Status.HOST_ERROR, f": {one_line(error) or type(error).__name__}"
