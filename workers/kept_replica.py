"""One replica's life on its worker: fetch its files, run its process, and say how it stands."""

import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from callboard.common import limits
from callboard.common.errors import CallboardError, Invalid, TooLarge
from callboard.protocol.job_states import Status as InstallStatus
from callboard.protocol.replica_reports import Fault, Held, HeldState, Order
from workers.autograding.environments import NotInstalled
from workers.cache import FileCache
from workers.gpus import Gpus
from workers.model_environments import ModelEnvironments
from workers.replica_logs import ReplicaLog, Send
from workers.serving.launch import State

if TYPE_CHECKING:
    from workers.serving.process import ReplicaProcess, Status

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Supplies:
    """What a worker's replicas draw on."""

    files: FileCache
    environments: ModelEnvironments
    gpus: Gpus


class KeptReplica:
    """Starts at once. `on_change` is called whenever there is news for the API."""

    def __init__(
        self,
        order: Order,
        worker: str,
        broker_url: str,
        supplies: Supplies,
        *,
        on_change: Callable[[], None],
        send_log: Send,
    ) -> None:
        self.model_id = order["model"]
        self.file_id = order["file"]["id"]
        self._order = order
        self._worker = worker
        self._broker_url = broker_url
        self._on_change = on_change
        self._output = ReplicaLog(order, send_log)
        self._lock = threading.Lock()
        self._process: ReplicaProcess | None = None
        self._ready = self._stopping = False
        self._failure: tuple[Fault, str] | None = None
        self._if_late = "its files were not fetched"
        self._ended = threading.Event()
        self._timer = threading.Timer(order["load_seconds"], self._time_out)
        self._timer.daemon = True
        self._timer.start()
        threading.Thread(target=self._live, args=[supplies], name="keeper", daemon=True).start()

    def report(self) -> Held | None:
        """`None` once it has stopped as it was told to."""
        replica_id, ended = self._order["id"], self._ended.is_set()
        if self._stopping:
            return None if ended else Held(id=replica_id, state=HeldState.STOPPING)
        if ended and self._failure:
            fault, reason = self._failure
            return Held(id=replica_id, state=HeldState.FAILED, fault=fault, reason=reason)
        return Held(id=replica_id, state=HeldState.READY if self._ready else HeldState.LOADING)

    def stop(self, grace: float) -> None:
        """Returns at once. It finishes its requests, and is killed after `grace` seconds."""
        with self._lock:
            if self._stopping and grace:
                return
            self._stopping = True
            self._end_process(grace)
        self._on_change()

    def wait(self, timeout: float) -> bool:
        return self._ended.wait(timeout)

    def _live(self, supplies: Supplies) -> None:
        try:
            with ExitStack() as held:
                folder = held.enter_context(supplies.files.unpacked(self._order["file"]))
                python = self._install(held, supplies.environments, folder)
                self._run(folder, python, self._take_gpus(held, supplies.gpus))
        except NotInstalled as error:
            self._fail_to_install(error)
        except (Invalid, TooLarge) as error:
            self._fail(Fault.VERSION, str(error))
        except (CallboardError, OSError) as error:
            self._fail(Fault.HOST, f"its files could not be fetched: {error}")
        except Exception as error:  # unreported, it would be waited for until its deadline
            log.exception("replica.keeper_crashed", extra={"replica": self._order["id"]})
            self._fail(Fault.HOST, f"the worker could not start it: {error!r}")
        self._timer.cancel()
        if self._failure:
            self._output.note(f"the replica failed: {self._failure[1]}")
        self._output.close()
        self._ended.set()
        self._on_change()

    def _install(
        self, held: ExitStack, environments: ModelEnvironments, folder: Path
    ) -> Path | None:
        spec, sha256 = self._order["spec"], self._order["file"]["sha256"]
        if not spec.get("requirements"):
            return None
        self._if_late = "its requirements were not installed"
        self._output.note("preparing the environment of requirements.txt")
        return held.enter_context(environments.python_for(folder / spec["root"], sha256))

    def _fail_to_install(self, error: NotInstalled) -> None:
        report = error.report
        for line in (report.stdout + report.stderr).splitlines():
            self._output.add(line[: limits.REPLICA_LOG_LINE_CHARACTERS] + "\n")
        is_its_own = report.status is InstallStatus.GRADER_ERROR
        self._fail(Fault.VERSION if is_its_own else Fault.HOST, report.detail)

    def _take_gpus(self, held: ExitStack, gpus: Gpus) -> list[str] | None:
        count = self._order["spec"].get("gpus", 0)
        if not (gpus.devices or count):
            return None
        self._if_late = "its GPUs were not given back by other replicas"
        own = held.enter_context(gpus.held(count, given_up=self._ended))
        for gpu in own:
            self._output.note(f"it has the GPU {gpu['id']}, {gpu['name']}")
        if not count:
            self._output.note("it asked for no GPU, so it sees none; see `model configure --gpus`")
        return [gpu["id"] for gpu in own]

    def _run(self, folder: Path, python: Path | None, gpus: list[str] | None) -> None:
        # A worker that only grades never pays for the Redis client that this loads.
        from workers.serving.process import ReplicaProcess

        with self._lock:
            if self._ended.is_set():
                return
            process = self._process = ReplicaProcess.start(
                replica_id=self._order["id"],
                model_id=self.model_id,
                version=self._order["version"],
                worker=self._worker,
                spec=self._order["spec"],
                folder=folder,
                broker_url=self._broker_url,
                env=self._order.get("env", {}),
                python=python,
                gpus=gpus,
                on_change=self._hear,
                on_output=self._output.add,
            )
        process.wait()
        if process.status.state is not State.STOPPED:
            own = Fault.REQUEST if process.status.state is State.OVERRAN else Fault.VERSION
            fault = Fault.HOST if process.pid is None else own
            self._fail(fault, process.status.error or "its process ended")

    def _hear(self, status: "Status") -> None:
        if status.state is State.READY:
            with self._lock:
                self._ready = self._failure is None
            self._log("replica.ready")
            self._on_change()

    def _time_out(self) -> None:
        with self._lock:
            if self._ready or self._stopping:
                return
            if self._process is None:
                self._fail(Fault.HOST, f"{self._if_late} within the deploy's timeout")
            else:
                self._fail(Fault.VERSION, "it did not load within the deploy's timeout")
            self._end_process(0)
        self._on_change()

    def _end_process(self, grace: float) -> None:
        if self._process is None:
            self._ended.set()  # a download or an install goes on into the cache, but starts nothing
        else:
            self._process.stop(grace)

    def _fail(self, fault: Fault, reason: str) -> None:
        if self._failure is None:
            self._failure = fault, reason[: limits.TEXT_LENGTH]
            self._log("replica.failed", fault=fault, reason=reason)

    def _log(self, event: str, **fields: object) -> None:
        order = self._order
        about = {"model": order["name"], "version": order["version"], "replica": order["id"]}
        log.info(event, extra=about | fields)
