"""One replica's life on its worker: fetch its files, run its process, and say how it stands."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from callboard.common import limits
from callboard.common.errors import CallboardError, Invalid, TooLarge
from callboard.protocol.replica_reports import Fault, Held, HeldState, Order
from workers.cache import FileCache
from workers.replica_logs import ReplicaLog, Send
from workers.serving.launch import State

if TYPE_CHECKING:
    from workers.serving.process import ReplicaProcess, Status

log = logging.getLogger(__name__)


class KeptReplica:
    """Starts at once. `on_change` is called whenever there is news for the API."""

    def __init__(
        self,
        order: Order,
        worker: str,
        broker_url: str,
        cache: FileCache,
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
        self._ended = threading.Event()
        self._timer = threading.Timer(order["load_seconds"], self._time_out)
        self._timer.daemon = True
        self._timer.start()
        threading.Thread(target=self._live, args=[cache], name="keeper", daemon=True).start()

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

    def _live(self, cache: FileCache) -> None:
        try:
            with cache.unpacked(self._order["file"]) as folder:
                self._run(folder)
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

    def _run(self, folder: Path) -> None:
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
                self._fail(Fault.HOST, "its files were not fetched within the deploy's timeout")
            else:
                self._fail(Fault.VERSION, "it did not load within the deploy's timeout")
            self._end_process(0)
        self._on_change()

    def _end_process(self, grace: float) -> None:
        if self._process is None:
            self._ended.set()  # a download goes on into the cache, but starts nothing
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
