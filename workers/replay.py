"""Runs one of the fleet's jobs again on the caller's own machine, as a worker would."""

import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

from callboard.client.transport import Json, Transport
from callboard.grading.reports import Report
from workers.autograding.local import local_grader, local_sandbox
from workers.cache import FileCache
from workers.jobs import JobRunner


def replay(recipe: Json, transport: Transport) -> Report:
    """No file of the job stays on this machine."""
    sandbox, stop = local_sandbox(recipe["stages"]), threading.Event()
    with tempfile.TemporaryDirectory(prefix="callboard-") as scratch, ThreadPoolExecutor(1) as pool:
        cache = FileCache(Path(scratch), transport)
        runner = JobRunner(sandbox, local_grader(sandbox), cache, lambda _: nullcontext())
        try:
            return pool.submit(runner.run, recipe, stop).result()
        finally:
            stop.set()  # after Ctrl-C, the job's thread kills it and cleans up
