"""The worker's side of `as-student`: it runs each command in a sandbox beside the autograder's.

A sandbox can't make another inside itself, so the program asks over a socket that only the
autograder's sandbox has.
"""

import dataclasses
import errno
import logging
import os
import shutil
import socket
import stat
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

import msgspec

from callboard.common import archives, limits
from callboard.common.errors import Invalid, TooLarge
from callboard.formats.submissions.records import BOUNDS
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import RAN_WELL, Status
from callboard.protocol.stages import HOST_IMAGE, Stage, StageConfig, parse_size
from workers.autograding import copies
from workers.autograding.as_student import program
from workers.autograding.environments import ENVIRONMENT, in_environment
from workers.sandbox import Sandbox, Workspace, account, trees
from workers.sandbox.bwrap_command import SYSTEM_PATH
from workers.sandbox.output import OnOutput

_TOOLS = "/opt/callboard/as-student"
_PROGRAM = f'#!/bin/sh\nPATH={SYSTEM_PATH} exec python3 -IS {_TOOLS}/as_student/program.py "$@"\n'
_EXIT_CODES = {"timed_out": 124, "out_of_memory": 137, "out_of_disk": 137}
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _Request:
    command: list[str]
    keep: bool
    timeout: float | None
    memory: str | None


class StudentCommands:
    """Those of one job. Each starts from the submission, and what earlier ones chose to keep."""

    def __init__(self, sandbox: Sandbox, stages: Sequence[Stage], stack: ExitStack) -> None:
        self._sandbox = sandbox
        self._stages = stages
        self._kept = ExitStack()  # holds `_files`
        stack.callback(lambda: self._kept.close())
        self._files = self._kept.enter_context(sandbox.workspace())
        self._copying = threading.Lock()
        self._home = stack.enter_context(sandbox.workspace()).path  # which no stage sees whole
        self._usual = _most_generous(stages)
        self._account = account.current()
        self._fault: Report | None = None

    def lay_out(
        self, harness: Workspace, submission: IO[bytes], source: Path, provided: list[str]
    ) -> None:
        archives.unpack(submission, self._files.path, BOUNDS)
        copies.provide(source, provided, self._files)
        tools = _write_tools(self._home / "tools")
        harness.bind(tools, _TOOLS)
        self._files.bind(tools, _TOOLS)
        for bind in harness.binds:
            if str(bind.at) == ENVIRONMENT:
                self._files.bind(bind.source, ENVIRONMENT)
                self._usual = in_environment(self._usual)

    def run_stages(
        self, harness: Workspace, stop: threading.Event, on_output: OnOutput | None
    ) -> Report:
        """As `Sandbox.run`, with the program and the module in the stages' reach."""
        with account.opened(self._account), self._serving(harness):
            stages = list(map(_with_tools, self._stages))
            report = self._sandbox.run(stages, harness, stop=stop, on_output=on_output)
        if self._fault is None or report.status is Status.CANCELLED:
            return report
        # This machine failed a command, so what the autograder made of that must not count.
        return dataclasses.replace(
            self._fault, stages=report.stages, stdout=report.stdout, stderr=report.stderr
        )

    @contextmanager
    def _serving(self, harness: Workspace) -> Iterator[None]:
        with socket.socket(socket.AF_UNIX) as listener, ThreadPoolExecutor(1) as accepting:
            with trees.opened(self._home, None, stat.S_IFDIR) as folder:
                listener.bind(f"/proc/self/fd/{folder}/socket")  # its real path may be too long
            (self._home / "socket").chmod(0o666)
            harness.bind(self._home / "socket", program.SOCKET)
            listener.listen()
            accepting.submit(self._accept_all, listener)
            try:
                yield
            finally:
                listener.shutdown(socket.SHUT_RDWR)

    def _accept_all(self, listener: socket.socket) -> None:
        turns = threading.Semaphore(limits.STUDENT_COMMANDS)
        with ThreadPoolExecutor(limits.STUDENT_COMMANDS) as pool:
            while turns.acquire():
                try:
                    caller, _ = listener.accept()
                except OSError as error:
                    if error.errno != errno.EINVAL:  # which says that the stages have ended
                        self._fault = Report(Status.HOST_ERROR, detail=f"as-student: {error}")
                    return
                pool.submit(self._serve, caller).add_done_callback(lambda _: turns.release())

    def _serve(self, caller: socket.socket) -> None:
        with caller, suppress(ConnectionError):  # the caller was killed
            try:
                with caller.makefile("rb") as lines:
                    line = lines.readline(limits.STAGE_COMMAND_BYTES)
                with _pipes_to(caller) as streams, _until_hung_up(caller) as stop:
                    ending = self._run(msgspec.json.decode(line, type=_Request), streams, stop)
            except ConnectionError:
                raise
            except (msgspec.DecodeError, Invalid, TooLarge) as error:
                ending = (program.FAILED, str(error))
            except Exception as error:
                _log.exception("a student's command could not be run")
                self._fault = Report(Status.HOST_ERROR, detail=f"as-student: {error}")
                ending = (program.FAILED, "the worker failed")
            caller.sendall(msgspec.json.encode(ending) + b"\n")

    def _run(self, request: _Request, streams: list[int], stop: threading.Event) -> tuple[int, str]:
        """Gives the exit code, and what to say."""
        stage = _stage_of(request, self._usual, streams)
        with ExitStack() as stack:
            with self._copying:
                workspace = stack.enter_context(copies.fresh_copy(self._sandbox, self._files))
            workspace.inherited_fds = streams
            with self._account.command():
                report = self._sandbox.run([stage], workspace, stop=stop)
            why = "the command" + report.detail.removeprefix("stage 1")
            if report.status is Status.HOST_ERROR:
                self._fault = dataclasses.replace(report, detail=f"as-student: {why}")
            if report.status not in RAN_WELL:
                return program.FAILED, why
            (ran,) = report.stages
            if ran["ending"] != "exited":
                return _EXIT_CODES[ran["ending"]], why
            if request.keep:
                self._keep(workspace, stack)
            return ran["exit_code"], ""

    def _keep(self, workspace: Workspace, holder: ExitStack) -> None:
        copies.check_size(workspace)
        with self._copying:
            self._kept.close()
            self._files, self._kept = workspace, holder.pop_all()


def _most_generous(stages: Sequence[Stage]) -> Stage:
    """With none of the stages' variables, which may hold secrets, and no network."""
    return Stage(
        HOST_IMAGE,
        timeout=max(stage.timeout for stage in stages),
        memory=max((stage.memory for stage in stages), key=parse_size),
        disk=max((stage.disk for stage in stages), key=parse_size),
        processes=max(stage.processes for stage in stages),
        cpuset_cpus=stages[-1].cpuset_cpus,
    )


def _stage_of(request: _Request, usual: Stage, streams: list[int]) -> Stage:
    """A request can lower the limits, but not raise them. Raises `Invalid`."""
    redirected = 'exec "$@" </proc/self/fd/{} >/proc/self/fd/{} 2>/proc/self/fd/{}'.format(*streams)
    config: StageConfig = {
        "image": HOST_IMAGE,
        "entrypoint": ["/bin/sh", "-c", redirected, "as-student", *request.command],
        "timeout": request.timeout or usual.timeout,
        "memory": request.memory or usual.memory,
    }
    asked = Stage.from_config(config)
    return dataclasses.replace(
        usual,
        entrypoint=asked.entrypoint,
        timeout=min(asked.timeout, usual.timeout),
        memory=min(asked.memory, usual.memory, key=parse_size),
    )


def _with_tools(stage: Stage) -> Stage:
    programs = f"{_TOOLS}:{stage.env.get('PATH', SYSTEM_PATH)}"
    modules = ":".join(filter(None, (_TOOLS, stage.env.get("PYTHONPATH"))))
    return dataclasses.replace(stage, env=stage.env | {"PATH": programs, "PYTHONPATH": modules})


def _write_tools(folder: Path) -> Path:
    (package := folder / "as_student").mkdir(parents=True)
    for module in Path(program.__file__).parent.glob("*.py"):
        shutil.copyfile(module, package / module.name)
    (folder / "as-student").write_text(_PROGRAM)
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755)
    return folder


@contextmanager
def _pipes_to(caller: socket.socket) -> Iterator[list[int]]:
    """A command's standard input, output and errors, whose other ends the caller is sent."""
    with ExitStack() as ours:
        with ExitStack() as theirs:
            kept, sent = [], []
            for is_input in (True, False, False):
                reading, writing = os.pipe()
                kept.append(reading if is_input else writing)
                sent.append(writing if is_input else reading)
                ours.callback(os.close, kept[-1])
                theirs.callback(os.close, sent[-1])
                os.fchmod(reading, 0o666)  # the command, another user, opens it through /proc
            socket.send_fds(caller, [b"."], sent)
        yield kept


@contextmanager
def _until_hung_up(caller: socket.socket) -> Iterator[threading.Event]:
    """An event that is set if the caller ends, so that its command ends with it."""
    hung_up = threading.Event()
    with ThreadPoolExecutor(1) as waiting:
        waiting.submit(caller.recv, 1).add_done_callback(lambda _: hung_up.set())
        try:
            yield hung_up
        finally:
            caller.shutdown(socket.SHUT_RD)
