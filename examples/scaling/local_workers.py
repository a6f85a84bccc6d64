"""A scale script that runs workers on this machine, beside `callboard up`.

    callboard up --scale-max-slots 8 --scale-script "python examples/scaling/local_workers.py"

Its argument is `up`'s folder, if that is not `.callboard`. For a cloud, have `start` make a
machine that runs a join line with `--id`, and have `remove` delete it.
"""

import fcntl
import json
import math
import os
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

SLOTS = 2  # of each worker
UP = Path(sys.argv[1] if len(sys.argv) > 1 else ".callboard").absolute()
OURS = UP / "scaled"


def scale(request: dict) -> None:
    OURS.mkdir(exist_ok=True)
    starting = [worker for worker in request["absent"] if is_running(worker)]
    for worker in {*request["remove"], *request["absent"]} - {*starting}:
        remove(worker)
    missing = request["wanted"] - request["slots"] - SLOTS * len(starting)
    if (UP / "env").exists():  # `up` is ready
        for _ in range(math.ceil(missing / SLOTS)):
            start(f"scaled-{secrets.token_hex(3)}")
    for folder in OURS.iterdir():
        print(folder.name)


def start(worker: str) -> None:
    """Returns at once. The lock is held for as long as the worker runs."""
    (OURS / worker).mkdir()
    with (OURS / worker / "log").open("w") as log:
        fcntl.flock(log, fcntl.LOCK_EX)
        keeper = [sys.executable, __file__, UP, worker]
        subprocess.Popen(keeper, stdout=log, stderr=log, start_new_session=True)


def is_running(worker: str) -> bool:
    try:
        with (OURS / worker / "log").open() as log:
            fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def remove(worker: str) -> None:
    shutil.rmtree(OURS / worker, ignore_errors=True)


def keep(worker: str) -> None:
    """Run the worker until it has drained, or `up` stops."""
    settings = dict(line.split("=", 1) for line in shlex.split((UP / "env").read_text()))
    env = os.environ | {"CALLBOARD_CLUSTER_TOKEN": settings["CALLBOARD_CLUSTER_TOKEN"]}
    flags = ["--dir", OURS / worker / "state", "--slots", str(SLOTS)]
    command = [sys.executable, "-m", "callboard", "worker", "start", worker, *flags]
    with subprocess.Popen(command, env=env) as process:
        while process.poll() is None and (UP / "env").exists():
            time.sleep(0.5)
        process.send_signal(signal.SIGINT)


if __name__ == "__main__":
    if len(sys.argv) > 2:
        keep(sys.argv[2])
    else:
        scale(json.load(sys.stdin))
