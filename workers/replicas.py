"""The agent's replicas: it has those that the last heartbeat's reply ordered, and no others."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from callboard.protocol.file_refs import FileRef
from callboard.protocol.replica_reports import STOP_GRACE, Held, HeldState, Order
from workers.kept_replica import KeptReplica, Supplies
from workers.replica_logs import Send

_MOST_WAITERS = 16  # each holds a thread of the private consumer, which nudges need too
_LONGEST_WAIT_SECONDS = 600
_IN_TRANSITION = (HeldState.LOADING, HeldState.STOPPING)


class Replicas:
    """The agent calls `held` before each heartbeat and `obey` after it, from one thread."""

    def __init__(
        self, worker: str, supplies: Supplies, beat_now: Callable[[], None], send_log: Send
    ) -> None:
        self._worker = worker
        self._supplies = supplies
        self._beat_now = beat_now
        self._send_log = send_log
        self.broker_url = ""  # learnt on registering
        self._kept: dict[str, KeptReplica] = {}
        self._files: dict[str, FileRef] = {}  # of every version that it has been told to load
        self._closed = False
        self._changed = threading.Condition()
        self._waiters = threading.Semaphore(_MOST_WAITERS)
        self._beats_begun = self._last_answered = 0
        self._sent: dict[str, Held] = {}
        self._heard: dict[str, Held] = {}

    def held(self) -> list[Held]:
        with self._changed:
            self._beats_begun += 1
            self._sent = {id: held for id, kept in self._kept.items() if (held := kept.report())}
            return list(self._sent.values())

    def obey(self, orders: Sequence[Order]) -> None:
        ordered = {order["id"]: order for order in orders}
        with self._changed:
            self._last_answered, self._heard = self._beats_begun, self._sent
            for replica_id in self._kept.keys() - ordered.keys():
                if replica_id in self._sent:
                    self._kept[replica_id].stop(STOP_GRACE.total_seconds())
                else:
                    del self._kept[replica_id]  # it is gone, and the API knows
            for replica_id in ordered.keys() - self._kept.keys():
                if not self._closed:
                    file = ordered[replica_id]["file"]
                    self._files[file["id"]] = file
                    self._kept[replica_id] = KeptReplica(
                        ordered[replica_id],
                        self._worker,
                        self.broker_url,
                        self._supplies,
                        on_change=self._beat_now,
                        send_log=self._send_log,
                    )
            self._changed.notify_all()

    def idle_files(self) -> list[str]:
        """The cached versions that no replica uses, and that may have been deleted."""
        with self._changed:
            in_use = {kept.file_id for kept in self._kept.values() if not kept.wait(0)}
            return list(self._files.keys() - in_use)

    def discard(self, file_ids: Sequence[str]) -> None:
        for file_id in file_ids:
            with suppress(OSError):  # the cache's own bound removes it in the end
                if self._supplies.files.discard(self._files[file_id]):
                    del self._files[file_id]

    def settle(self, model_id: str) -> None:
        """A chord's header: fetch the orders, carry them out, and return once the API knows."""
        with self._changed:
            beats_before = self._beats_begun
        self._beat_now()

        def is_settled() -> bool:
            return self._last_answered > beats_before and all(
                (heard := self._heard.get(replica_id)) == kept.report()
                and not (heard and heard["state"] in _IN_TRANSITION)
                for replica_id, kept in self._kept.items()
                if kept.model_id == model_id
            )

        if self._waiters.acquire(blocking=False):
            with self._changed:
                self._changed.wait_for(is_settled, _LONGEST_WAIT_SECONDS)
            self._waiters.release()

    @property
    def idle(self) -> bool:
        with self._changed:
            return all(kept.wait(0) for kept in self._kept.values())

    def close(self) -> None:
        """Let them finish their requests, and start no more."""
        with self._changed:
            self._closed = True
            for kept in self._kept.values():
                kept.stop(STOP_GRACE.total_seconds())

    def kill(self, patience: float) -> None:
        with self._changed:
            doomed = list(self._kept.values())
        for kept in doomed:
            kept.stop(0)
        deadline = time.monotonic() + patience
        for kept in doomed:
            kept.wait(max(0, deadline - time.monotonic()))
