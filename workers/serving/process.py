"""The agent's handle on one replica's process."""

import json
import logging
import math
import os
import selectors
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from io import FileIO, TextIOWrapper
from pathlib import Path
from typing import NamedTuple, Self

from redis import RedisError

from callboard.common.documents import to_document
from callboard.protocol import prediction_wire as wire
from callboard.protocol.model_specs import ModelSpec
from callboard.protocol.prediction_wire import Answer, Source
from callboard.protocol.redis_connection import RedisConnection
from tasks.app import connect_redis, redis_url
from workers.gpus import VISIBLE
from workers.serving.launch import Launch, Report, State
from workers.serving.masking import Mask
from workers.serving.memory_limit import MemoryLimit, limited_to

log = logging.getLogger(__name__)

HUNG_AFTER = 30.0  # seconds past the deadline of what it is running, or of a health check
_ALIVE_SECONDS = 4
_RENEW_INTERVAL = 1.0
_WATCH_INTERVAL = 0.25
_LAST_OUTPUT_SECONDS = 1.0  # a child that left the process group may hold the pipe open
_WITHHELD_VARIABLES = ("CALLBOARD_", "CELERY_")
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_NO_TELEMETRY = {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
}


class Status(NamedTuple):
    state: State
    error: str | None = None  # the model's own, in one line

    @property
    def has_ended(self) -> bool:
        """The process is gone by then, and its requests are given back."""
        return self.state not in (State.LOADING, State.READY)


class ReplicaProcess:
    """A thread watches the process, and calls `on_change` with each new `status`."""

    def __init__(
        self,
        launch: Launch,
        on_change: Callable[[Status], None],
        on_output: Callable[[str], object],
        hung_after: float,
    ) -> None:
        self.status = Status(State.LOADING)
        self.pid: int | None = None
        self._launch = launch
        self._on_change = on_change
        self._on_output = on_output
        self._hung_after = hung_after
        self._connection = RedisConnection(connect_redis(launch.redis_url))
        self._lock = threading.Lock()  # over the process's start and end
        self._process: subprocess.Popen[bytes] | None = None
        self._kill_at = math.inf
        self._due = math.inf
        self._failure: Status | None = None
        self._watcher = threading.Thread(target=self._run, name="replica", daemon=True)

    @classmethod
    def start(
        cls,
        *,
        replica_id: str,
        model_id: str,
        version: int,
        worker: str,
        spec: ModelSpec,
        folder: Path,
        broker_url: str,
        env: Mapping[str, str] | None = None,
        python: Path | None = None,
        gpus: list[str] | None = None,
        on_change: Callable[[Status], None] = lambda status: None,
        on_output: Callable[[str], object] = lambda line: None,
        hung_after: float = HUNG_AFTER,
    ) -> Self:
        """Returns at once. `folder` is the unpacked package, and must stay until the end."""
        place, url = str(folder.absolute()), redis_url(broker_url)
        own = dict(env or {}), str(python) if python else None, gpus
        launch = Launch(replica_id, model_id, version, worker, spec, place, url, *own)
        replica = cls(launch, on_change, on_output, hung_after)
        replica._watcher.start()
        return replica

    def stop(self, grace: float) -> None:
        """Returns at once. The replica finishes its requests, and is killed after `grace` s."""
        with self._lock:
            self._kill_at = min(self._kill_at, time.monotonic() + grace)
            if self._process is not None:
                gentle = grace > 0 and self.status.state is State.READY
                self._process.send_signal(signal.SIGTERM if gentle else signal.SIGKILL)

    def wait(self, timeout: float | None = None) -> bool:
        """Whether it has ended."""
        self._watcher.join(timeout)
        return self.status.has_ended

    def _run(self) -> None:
        try:
            with limited_to(self._launch.spec.get("memory_limit"), self._launch.worker) as limit:
                ending = self._live(limit)
        except OSError as error:
            ending = Status(State.FAILED, f"the replica's process could not be started: {error}")
        self._give_back()
        self._set(Status(State.STOPPED) if self._kill_at < math.inf else ending)

    def _live(self, limit: MemoryLimit | None) -> Status:
        if "memory_limit" in self._launch.spec and limit is None:
            self._on_output("[callboard: this worker has no cgroups, so memory is not limited]\n")
        (reports, reporting), (lifeline, holding) = _pipe(), _pipe()
        with reports, holding:
            with reporting, lifeline, self._lock:
                if self._kill_at < math.inf:
                    return Status(State.STOPPED)
                process = self._process = _spawn(self._launch, reporting, lifeline)
            reader = threading.Thread(target=self._read, args=[process], name="output", daemon=True)
            reader.start()
            try:
                _begin(process, self._launch, limit)
                self.pid = process.pid
                self._watch(process, reports.fileno())
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)  # and whatever the model started
                code = process.wait()
                reader.join(_LAST_OUTPUT_SECONDS)
        for_memory = limit and code == -signal.SIGKILL and limit.kill_reason()
        return self._failure or Status(State.FAILED, for_memory or _ending(code))

    def _read(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdout is not None
        with TextIOWrapper(process.stdout, "utf-8", "replace") as output:
            for line in Mask(self._launch.env.values()).lines_of(output):
                self._on_output(line)

    def _watch(self, process: subprocess.Popen[bytes], reports: int) -> None:
        """Until the process has ended, or must."""
        unread, renew_at = b"", 0.0
        with selectors.DefaultSelector() as selector:
            selector.register(reports, selectors.EVENT_READ)
            while (now := time.monotonic()) < self._kill_at:
                if now >= renew_at:
                    self._renew()
                    renew_at = now + _RENEW_INTERVAL
                if selector.select(_WATCH_INTERVAL):
                    if not (data := os.read(reports, 65536)):
                        return
                    *lines, unread = (unread + data).split(b"\n")
                    for line in lines:
                        self._hear(json.loads(line))
                elif process.poll() is not None:  # a child of its own may hold the pipe open
                    return
                elif now > self._due + self._hung_after:
                    self._failure = self._hung()
                    return

    def _hung(self) -> Status:
        """A replica has a note in Redis for as long as it holds a request."""
        note = "HEXISTS", wire.held_key(self._launch.model_id), self._launch.replica_id
        with suppress(RedisError):
            if not self._connection.call([note])[0]:
                return Status(State.UNHEALTHY, "the model hung in a health check, and was killed")
        return Status(State.OVERRAN, "a request ran long past its deadline, so it was killed")

    def _hear(self, report: Report) -> None:
        if "due" in report:
            self._due = report["due"]
        elif report["state"] == State.READY:
            self._set(Status(State.READY))
        else:
            self._failure = Status(State(report["state"]), report["error"])

    def _set(self, status: Status) -> None:
        self.status = status
        try:
            self._on_change(status)
        except Exception:  # the watcher must outlive it, or the replica dies
            log.exception("replica.listener_crashed", extra={"replica": self._launch.replica_id})

    def _renew(self) -> None:
        """If this host dies, senders learn from the key's expiry that its note is void."""
        launch = self._launch
        alive = wire.alive_key(launch.model_id, launch.replica_id)
        keep_notes = (
            "EXPIRE",
            wire.held_key(launch.model_id),
            wire.REPLY_SECONDS,
        )
        with suppress(RedisError):
            self._connection.call([("SET", alive, 1, "EX", _ALIVE_SECONDS), keep_notes])

    def _give_back(self) -> None:
        """Tell the senders of what it held, so that they need not wait to find out."""
        launch = self._launch
        held = wire.held_key(launch.model_id), launch.replica_id
        alive = wire.alive_key(launch.model_id, launch.replica_id)
        with suppress(RedisError):
            note, *_ = self._connection.call([("HGET", *held), ("HDEL", *held), ("DEL", alive)])
            if note:
                running, waiting = wire.read_note(note)
                answers = [Answer(id, wire.LOST) for id in running]
                answers += [Answer(id, wire.RETURNED) for id in waiting]
                self._connection.call(
                    wire.reply_commands(Source(launch.worker, launch.version), answers)
                )
        self._connection.close()


def _pipe() -> tuple[FileIO, FileIO]:
    reading, writing = os.pipe()
    return FileIO(reading, "r"), FileIO(writing, "w")


def _spawn(launch: Launch, reporting: FileIO, lifeline: FileIO) -> subprocess.Popen[bytes]:
    pipes = [reporting.fileno(), lifeline.fileno()]
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(_WITHHELD_VARIABLES)}
    threads = dict.fromkeys(_THREAD_VARIABLES, str(launch.spec["threads"]))
    devices = {} if launch.gpus is None else {VISIBLE: ",".join(launch.gpus)}
    return subprocess.Popen(
        [sys.executable, "-P", "-u", "-m", "workers.serving.replica", *map(str, pipes)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={**inherited, **threads, **devices, **_NO_TELEMETRY, "TOKENIZERS_PARALLELISM": "false"},
        pass_fds=pipes,
        start_new_session=True,  # Ctrl-C is for the agent, which stops its replicas in order
    )


def _begin(process: subprocess.Popen[bytes], launch: Launch, limit: MemoryLimit | None) -> None:
    """It loads nothing until it has read its launch, so the limit comes first."""
    assert process.stdin is not None
    with suppress(BrokenPipeError, ProcessLookupError), process.stdin:
        if limit:
            limit.admit(process.pid)
        process.stdin.write(json.dumps(to_document(launch)).encode())


def _ending(code: int) -> str:
    if code >= 0:
        return f"the replica's process exited with status {code}"
    return f"the replica's process was ended by signal {-code} ({signal.strsignal(-code)})"
