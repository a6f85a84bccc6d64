"""The replica's process: `python -m workers.serving.replica`, as `ReplicaProcess` starts it."""

import faulthandler
import json
import os
import signal
import sys
import time
from pathlib import Path
from typing import Unpack

from redis import Redis

from callboard.common.documents import from_document
from callboard.processes import die_with_parent
from workers import gpus
from workers.serving import masking, runtime
from workers.serving.launch import Launch, Report, State
from workers.serving.loop import Loop

_PROMISE_SLACK = 1.0  # so that a busy replica writes once a second, not once a request
_LONGEST_NEEDLESS_PROMISE = 60.0


class _Reports:
    def __init__(self, fd: int) -> None:
        os.set_inheritable(fd, False)
        self._fd = fd
        self._due = 0.0

    def send(self, **report: Unpack[Report]) -> None:
        os.write(self._fd, json.dumps(report).encode() + b"\n")

    def busy_for(self, seconds: float) -> None:
        needed = time.monotonic() + seconds
        # A long promise is also withdrawn, once the step that needed it is over.
        if needed > self._due or needed + _LONGEST_NEEDLESS_PROMISE < self._due:
            self._due = needed + _PROMISE_SLACK
            self.send(due=self._due)


def _serve(launch: Launch, reports: _Reports) -> None:
    outcome = State.FAILED
    try:
        folder = Path(launch.folder, launch.spec["root"]).resolve()
        os.chdir(folder)
        model = runtime.load(launch.spec, folder, launch.python)
        outcome = State.UNHEALTHY
        model.check_health()
        redis = Redis.from_url(launch.redis_url, socket_timeout=5, socket_connect_timeout=2)
        loop = Loop(launch, model, redis, reports.busy_for)
        signal.signal(signal.SIGTERM, lambda *_: loop.stop())
        reports.send(state=State.READY, error=None)
        loop.run()
    except BaseException as error:  # a model may call `sys.exit`
        runtime.print_traceback(error)
        state = outcome if isinstance(error, Exception) else State.FAILED
        reports.send(state=state, error=runtime.explain(error))


def main() -> None:
    launch = from_document(json.load(sys.stdin), Launch)
    reports, lifeline = map(int, sys.argv[1:])
    die_with_parent.die_with_pipe(lifeline)
    faulthandler.enable()
    os.environ.update(launch.env)
    if launch.gpus:  # whatever its own variables say
        os.environ[gpus.VISIBLE] = ",".join(launch.gpus)
    masking.of_this_process = masking.Mask(launch.env.values())
    try:
        _serve(launch, _Reports(reports))
    finally:
        os._exit(0)  # a thread that the model left running must not keep the process


if __name__ == "__main__":
    main()
