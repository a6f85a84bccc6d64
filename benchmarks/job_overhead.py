"""A job that runs `true`, from submitting it to reading its result, beside bare bubblewrap."""

import subprocess
import time
from collections.abc import Iterator

from benchmarks.harness import Figure, interleaved, timed
from callboard.client import Client
from callboard.local.system import throwaway
from callboard.processes import programs
from callboard.protocol.stages import Stage
from workers.sandbox import Sandbox
from workers.sandbox.bwrap_command import bwrap_command

_STAGE = {"image": "host", "entrypoint": ["true"]}
_POLL_SECONDS = 0.003
_REST_SECONDS = 0.05  # one trial's tidying up must not slow the other


def measure() -> Iterator[Figure]:
    with throwaway() as system:
        system.start_worker("bench", "--slots", 1)
        system.wait_for_workers("bench")
        system.client.courses.create("bench")
        system.client.assignments.put("bench", "true", {"student_pipeline": [_STAGE]})
        sandbox = Sandbox(system.folder / "bare", owner="bare")
        trials = {
            "job": lambda: _one_job(system.client),
            "bare": lambda: bare_start(sandbox, _REST_SECONDS),
        }
        medians = interleaved(trials, repeats=100, warm_up=10)
    yield Figure(
        "a job's overhead", medians["job"], "ms", medians["bare"], "bare bubblewrap", at_most=4.5
    )


def _one_job(client: Client) -> float:
    results = []

    def submit_and_read() -> None:
        run_id = client.runs.submit("bench", "true", [{}])["id"]
        for _ in range(10_000):
            time.sleep(_POLL_SECONDS)
            results[:] = [job["result"] for job in client.jobs.list(run_id) if job["result"]]
            if results:
                return

    time.sleep(_REST_SECONDS)
    milliseconds = timed(submit_and_read)()
    assert [result["success"] for result in results] == [True], results
    return milliseconds


def bare_start(sandbox: Sandbox, rest_seconds: float = 0) -> float:
    """Only the bwrap process is timed: not its folder, nor the making of its flags."""
    stage, bwrap = Stage.from_config(_STAGE), programs.find("bwrap")
    with sandbox.workspace() as workspace, bwrap_command(bwrap, stage, workspace) as command:
        argv = [*command.arguments, "true"]
        time.sleep(rest_seconds)
        return timed(lambda: subprocess.run(argv, pass_fds=command.fds, check=True))()
