"""Which worker gets the next replica."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TypeAlias

from callboard.common.limits import spell_bytes
from callboard.common.text import listed
from callboard.common.wording import counted
from callboard.models.desired_state import DesiredState, Placement, RolloutPhase
from callboard.models.records import Model, Replica, Version
from callboard.protocol.model_abilities import ONNX_ON_CUDA
from callboard.protocol.replica_reports import Fault
from callboard.protocol.worker_states import WorkerStatus


@dataclass(frozen=True)
class Host:
    """A live worker, as one model's planner sees it."""

    id: str
    incarnation: str
    status: str
    labels: frozenset[str]
    memory_bytes: int  # what other models leave of its offer
    told_to_stop: bool = False  # by a signal, on its own machine
    abilities: frozenset[str] = frozenset()
    gpus: int = 0
    gpus_taken: int = 0  # by other models

    @property
    def is_active(self) -> bool:
        return self.status == WorkerStatus.ACTIVE

    def suits(self, placement: Placement) -> bool:
        return (
            self.status != WorkerStatus.DRAINING
            and self.id not in placement.excluded
            and (not placement.workers or self.id in placement.workers)
            and self.labels.issuperset(placement.labels)
        )

    def takes_new(self, placement: Placement) -> bool:
        return self.is_active and self.suits(placement)


Hosts: TypeAlias = Mapping[str, Host]


def in_force(model: Model, wanted: DesiredState, hosts: Hosts) -> Placement:
    """For a version that needs GPUs, "every worker" is every one that has that many."""
    placement, gpus = wanted.placement, model.version(wanted.main_version).gpus
    if placement.replicas is not None or placement.workers or wanted.phase is RolloutPhase.HALTED:
        return placement
    without = [host.id for host in hosts.values() if host.gpus < gpus]
    return replace(placement, excluded=[*placement.excluded, *without])


def target_count(model: Model, placement: Placement, hosts: Hosts) -> int:
    if placement.replicas is not None:
        return placement.replicas
    if placement.workers:
        return len(placement.workers)
    holders = {replica.worker for replica in model.live_replicas}
    return sum(
        host.suits(placement) if host.id in holders else host.takes_new(placement)
        for host in hosts.values()
    )


class Room:
    """The places left for replicas of one version. Taking one changes only this object."""

    def __init__(
        self, model: Model, version: Version, placement: Placement, hosts: Hosts, now: datetime
    ) -> None:
        self._version = version
        self._placement = placement
        self._hosts = hosts
        needs = version.needs
        eligible = [host for host in hosts.values() if host.takes_new(placement)]
        self._free = {host.id: host.memory_bytes for host in eligible if needs <= host.abilities}
        self._free_gpus = {w: hosts[w].gpus - hosts[w].gpus_taken for w in self._free}
        self._unable = [
            host for host in eligible if host.id not in self._free and host.gpus >= version.gpus
        ]
        self._failures = {
            failure.worker: failure
            for failure in model.failures
            if failure.version == version.number and failure.fault is not Fault.LOST
        }
        self._resting = {worker for worker, f in self._failures.items() if f.retry_at > now}
        self._held = Counter(replica.worker for replica in model.live_replicas)
        self._current = Counter(
            r.worker for r in model.live_replicas if r.version == version.number and not r.sick
        )
        for replica in model.replicas:
            self._book(replica.worker, replica)

    def take(self) -> str | None:
        """The best worker for one more replica, or `None` if none can have it."""
        worker = min(self._open(), key=self._rank, default=None)
        if worker is not None:
            self._held[worker] += 1
            self._current[worker] += 1
            self._book(worker, self._version)
        return worker

    def reserve(self, hosts: Iterable[Host], version: Version) -> None:
        """Leave room for replicas of another version that are about to start."""
        for host in hosts:
            self._book(host.id, version)

    def take_instead_of(self, replica: Replica) -> bool:
        """Take a place as if `replica` had gone, if that leaves one."""
        self._book(replica.worker, replica, -1)
        self._held[replica.worker] -= 1
        if self.take() is not None:
            return True
        self._held[replica.worker] += 1
        self._book(replica.worker, replica)
        return False

    def free(self, replicas: Iterable[Replica]) -> None:
        """Count the memory and GPUs of stopping replicas as free."""
        for replica in replicas:
            self._book(replica.worker, replica, -1)

    def fewest_held(self) -> int | None:
        """The count on the emptiest worker that has room, and has not failed the version."""
        return min((self._held[w] for w in self._open() if w not in self._failures), default=None)

    def why_none(self) -> str:
        """What stands in the way of one more replica."""
        lacking = [worker for worker in self._free if self._lacks_one(worker)]
        if failed := [worker for worker in lacking if worker in self._resting]:
            return self._failures[failed[0]].describe()
        gpus = self._version.gpus
        if with_gpus := [worker for worker in lacking if self._free_gpus[worker] >= gpus]:
            roomiest = max(with_gpus, key=self._free.__getitem__)
            return (
                f"a replica needs {spell_bytes(self._version.memory_bytes)} of memory, and the "
                f"most free is {spell_bytes(max(0, self._free[roomiest]))}, on worker {roomiest}"
            )
        if self._unable:
            return self._why_unable(self._unable[0])
        if lacking or (all(host.gpus < gpus for host in self._hosts.values()) and gpus):
            most = max([0, *(self._free_gpus[worker] for worker in lacking)])
            return (
                f"a replica needs {counted(gpus, 'GPU')}, and the most that a worker which could "
                f"take it has free is {most}"
            )
        labels = ", ".join(self._placement.labels)
        # Where every active worker has its replica, the trouble is with one that holds an old one.
        holders = [w for w in sorted(self._held) if self._hosts[w].suits(self._placement)]
        for worker in self._placement.workers or (holders if self._free else ()):
            if worker not in self._free and not self._current[worker]:
                host = self._hosts.get(worker)
                if host and host.gpus < gpus:
                    return f"worker {worker} has {counted(host.gpus, 'GPU')}, of {gpus} needed"
                if host and host.is_active:
                    return f"worker {worker} lacks one of the labels {labels}"
                return f"worker {worker} is {host.status if host else 'not alive'}"
        return f"no active worker has the labels {labels}" if labels else "no worker is active"

    def _why_unable(self, host: Host) -> str:
        waits = f"version {self._version.number} waits for a worker with"
        if (needs := self._version.needs - host.abilities) == {ONNX_ON_CUDA}:
            return f"{waits} the package onnxruntime-gpu; worker {host.id} lacks it"
        return (
            f"{waits} the ability {listed(needs)}; "
            f"worker {host.id} lacks it, and may need an upgrade"
        )

    def _open(self) -> list[str]:
        return [
            worker
            for worker, free in self._free.items()
            if free >= self._version.memory_bytes
            and self._free_gpus[worker] >= self._version.gpus
            and worker not in self._resting
            and self._lacks_one(worker)
        ]

    def _lacks_one(self, worker: str) -> bool:
        return self._placement.replicas is not None or not self._current[worker]

    def _rank(self, worker: str) -> tuple[int, int, int, str]:
        return self._held[worker], self._current[worker], -self._free[worker], worker

    def _book(self, worker: str, needs: Replica | Version, times: int = 1) -> None:
        if worker in self._free:
            self._free[worker] -= times * needs.memory_bytes
            self._free_gpus[worker] -= times * needs.gpus
