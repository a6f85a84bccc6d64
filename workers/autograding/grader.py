"""The one way in which a submission is graded, wherever that happens."""

import dataclasses
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from callboard.client.jobs import Recipe
from callboard.common.errors import Invalid, TooLarge
from callboard.formats.autograders.scoring import scored
from callboard.formats.autograders.spec import SOURCE, Autograder, Kind
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Status
from callboard.protocol.stages import Stage
from workers.autograding import layouts, setups
from workers.autograding.environments import ENVIRONMENT, Environments, NotInstalled, in_environment
from workers.autograding.judging import Judge
from workers.autograding.student_commands import StudentCommands
from workers.sandbox import Sandbox
from workers.sandbox.output import OnOutput


class Grader:
    """Threads may share one."""

    def __init__(self, sandbox: Sandbox, environments: Environments) -> None:
        self._sandbox = sandbox
        self._environments = environments

    def grade(
        self,
        job: Recipe,
        bundle: Path,
        submission: IO[bytes],
        *,
        stop: threading.Event,
        on_output: OnOutput | None = None,
    ) -> Report:
        """`bundle` is the unpacked autograder, and `submission` the student's zip."""
        autograder = Autograder.from_json(job["autograder"]["spec"])
        source = bundle / autograder.root
        stages = [Stage.from_sent(stage) for stage in job["stages"]]
        with ExitStack() as stack:
            workspace = stack.enter_context(self._sandbox.workspace())
            if autograder.has_requirements:
                sha256 = job["autograder"]["file"]["sha256"]
                installing = self._environments.get(sha256, source, stop, autograder.requirements)
                try:
                    installed = stack.enter_context(installing)
                except NotInstalled as failure:
                    return failure.report
                workspace.bind(installed, ENVIRONMENT)
                stages = list(map(in_environment, stages))
            elif autograder.has_setup:
                setup = setups.setup_stage(stages[0].image, source)
                image, report = self._sandbox.build_image(setup, source, SOURCE, stop=stop)
                if image is None:
                    return dataclasses.replace(report, stages=[])
                stages = [setups.in_image(stage, image) for stage in stages]
            elif autograder.kind is Kind.GRADESCOPE:
                stages = list(map(setups.without_set_up, stages))
            try:
                absent = layouts.lay_out(workspace, autograder, source, submission, job)
            except (Invalid, TooLarge) as error:  # no other machine could unpack it either
                return Report(Status.GRADER_ERROR, detail=str(error))
            if autograder.tests:
                judge = Judge(self._sandbox, autograder, source, workspace, stop)
                return judge.grade(stages, absent, on_output)
            if autograder.as_student:
                commands = StudentCommands(self._sandbox, stages, stack)
                commands.lay_out(workspace, submission, source, autograder.provide)
                report = commands.run_stages(workspace, stop, on_output)
            else:
                report = self._sandbox.run(stages, workspace, stop=stop, on_output=on_output)
            return scored(
                autograder, report, lambda: layouts.results(workspace, autograder), absent
            )
