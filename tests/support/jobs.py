"""Running a few stages in a sandbox, as a worker does."""

import subprocess
import sys
import threading

import psutil

from callboard.protocol.stages import Stage

_WORKER = """
import sys, threading
from pathlib import Path
from callboard.protocol.stages import Stage
from workers.sandbox import Sandbox

directory, image, script = sys.argv[1:]
sandbox = Sandbox(Path(directory), owner="worker-1")
with sandbox.workspace() as workspace:
    stage = Stage(image, entrypoint=("sh", "-c", script), timeout=120)
    sandbox.run([stage], workspace, stop=threading.Event(), on_output=lambda *_: print(flush=True))
"""


def shell(script, image="host", **fields):
    entrypoint = ["sh", "-c", script]
    return Stage.from_config(
        {"image": image, "entrypoint": entrypoint, "networking": False, **fields}
    )


def python(code, **fields):
    return Stage.from_config({"image": "host", "entrypoint": ["python3", "-c", code], **fields})


def run(sandbox, *stages, workspace=None, stop=None, on_output=None):
    options = {"stop": stop or threading.Event(), "on_output": on_output}
    if workspace:
        return sandbox.run(stages, workspace, **options)
    with sandbox.workspace() as workspace:
        return sandbox.run(stages, workspace, **options)


def crash_a_worker(directory, image, script):
    """Kills a worker as soon as its job has printed something."""
    command = [sys.executable, "-c", _WORKER, directory, image, script]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as worker:
        printed = worker.stdout.readline()
        worker.kill()
    assert printed


def processes_with(argument):
    return [p for p in psutil.process_iter(["cmdline"]) if argument in (p.info["cmdline"] or [])]
