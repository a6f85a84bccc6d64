"""The one way in which a submission is graded, wherever that happens."""

import dataclasses
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from callboard import limits
from callboard.autograders.scoring import scored
from callboard.autograders.spec import GRADESCOPE_SETUP, SOURCE, Autograder
from callboard.client.transport import Json
from callboard.errors import Invalid, TooLarge
from callboard.grading.reports import Report
from callboard.grading.stages import HOST_IMAGE, Stage
from callboard.grading.states import Status
from workers.autograding import layouts
from workers.autograding.environments import ENVIRONMENT, Environments, NotInstalled
from workers.sandbox import Sandbox
from workers.sandbox.bwrap_command import SYSTEM_PATH
from workers.sandbox.output import OnOutput


class Grader:
    """Threads may share one."""

    def __init__(self, sandbox: Sandbox, environments: Environments) -> None:
        self._sandbox = sandbox
        self._environments = environments

    def grade(
        self,
        job: Json,
        bundle: Path,
        submission: IO[bytes],
        *,
        stop: threading.Event,
        on_output: OnOutput | None = None,
    ) -> Report:
        """`job` is as a worker claims it, `bundle` unpacked, and `submission` its zip."""
        autograder = Autograder.from_json(job["autograder"]["spec"])
        source = bundle / autograder.root
        stages = [Stage.from_config(stage) for stage in job["stages"]]
        with ExitStack() as stack:
            workspace = stack.enter_context(self._sandbox.workspace())
            if autograder.has_requirements:
                sha256 = job["autograder"]["file"]["sha256"]
                try:
                    installed = stack.enter_context(self._environments.get(sha256, source, stop))
                except NotInstalled as failure:
                    return failure.report
                workspace.bind(installed, ENVIRONMENT)
                stages = list(map(_in_environment, stages))
            elif autograder.has_setup:
                image, report = self._sandbox.build_image(
                    _setup(stages[0]), source, SOURCE, stop=stop
                )
                if image is None:
                    return dataclasses.replace(report, stages=[])
                stages = [dataclasses.replace(stage, image=image) for stage in stages]
            try:
                absent = layouts.lay_out(workspace, autograder, source, submission, job)
            except (Invalid, TooLarge) as error:  # no other machine could unpack it either
                return Report(Status.GRADER_ERROR, detail=str(error))
            report = self._sandbox.run(stages, workspace, stop=stop, on_output=on_output)
            return scored(
                autograder, report, lambda: layouts.results(workspace, autograder), absent
            )


def _setup(stage: Stage) -> Stage:
    """The script may have neither a first line nor an execute bit."""
    return Stage(
        stage.image,
        env={"DEBIAN_FRONTEND": "noninteractive"},
        entrypoint=(
            "sh",
            "-c",
            f'exec "$(command -v bash || echo sh)" {SOURCE}/{GRADESCOPE_SETUP}',
        ),
        networking=True,
        timeout=limits.INSTALL_SECONDS,
    )


def _in_environment(stage: Stage) -> Stage:
    if stage.image != HOST_IMAGE:
        return stage
    search = f"{ENVIRONMENT}/bin:{stage.env.get('PATH', SYSTEM_PATH)}"
    return dataclasses.replace(stage, env={**stage.env, "PATH": search})
