import signal
import subprocess

import pytest

from callboard.processes import programs
from callboard.protocol.stages import Stage
from workers.sandbox import Sandbox
from workers.sandbox.bwrap_command import bwrap_command


def test_clean_up_ends_a_bwrap_that_outlived_its_job_and_spares_a_live_one(tmp_path):
    sandbox = Sandbox(tmp_path, owner="worker")
    stage = Stage("host", entrypoint=("true",))
    with (
        sandbox.workspace() as workspace,
        bwrap_command(programs.find("bwrap"), stage, workspace) as command,
    ):
        argv = [*command.arguments, "sh", "-c", "echo; exec sleep 60"]
        bwrap = subprocess.Popen(argv, pass_fds=command.fds, stdout=subprocess.PIPE)
        assert bwrap.stdout.readline() == b"\n"
        sandbox.clean_up()
        with pytest.raises(subprocess.TimeoutExpired):
            bwrap.wait(0.1)

    with bwrap:
        sandbox.clean_up()
        assert bwrap.wait(20) == -signal.SIGKILL
