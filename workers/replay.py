"""Runs one of the fleet's jobs again on the caller's own machine, as a worker would."""

import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path

from callboard.client.jobs import ClaimedJob, Recipe
from callboard.client.transport import Transport
from callboard.protocol.job_reports import Report, StageEnding
from workers.autograding.local import local_grader, local_sandbox
from workers.cache import FileCache
from workers.jobs import JobRunner
from workers.sandbox import daemon
from workers.sandbox.endings import GraderFault, HostFault


def replay(recipe: Recipe, ran: list[StageEnding], transport: Transport) -> Report:
    """`ran` has the recorded result of each stage. No file of the job stays on this machine."""
    sandbox, stop = local_sandbox(recipe["stages"]), threading.Event()
    with tempfile.TemporaryDirectory(prefix="callboard-") as scratch, ThreadPoolExecutor(1) as pool:
        cache = FileCache(Path(scratch), transport)
        runner = JobRunner(sandbox, local_grader(sandbox), cache, lambda _: nullcontext())
        try:
            return pool.submit(runner.run, _pinned(recipe, ran, stop), stop).result()
        finally:
            stop.set()  # after Ctrl-C, the job's thread kills it and cleans up


def _pinned(recipe: Recipe, ran: list[StageEnding], stop: threading.Event) -> ClaimedJob:
    """The recipe with the very images that ran, where those can be had."""
    stages = [it.copy() for it in recipe["stages"]]
    job: ClaimedJob = {**recipe, "lease": "", "rerun": {}, "stages": stages}
    if "autograder" in job and job["autograder"]["spec"]["has_setup"]:
        return job  # what ran was built on the worker, and is built again here
    for stage, recorded in zip(job["stages"], ran, strict=False):
        if digest := recorded.get("image_digest"):
            with suppress(GraderFault, HostFault), daemon.faults():
                stage["image"] = daemon.Daemon().version_of(stage["image"], digest, stop)
    return job
