"""The next step from a model's replicas towards what is wanted. Pure: it changes nothing.

With a target of 10 and the default pace, 2 may be unavailable and none extra. So 2 old replicas
stop, 2 new ones start once those are gone, and each that turns ready lets one more old one stop.
A sick replica is replaced as an old one is. A canary's replicas are extra to the target.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import datetime

from callboard.models.desired_state import DesiredState, RolloutPhase
from callboard.models.records import Model, Replica, ReplicaState
from callboard.models.rollout import watch
from callboard.models.rollout.placement import Host, Hosts, Room, in_force, target_count
from callboard.protocol.worker_states import WorkerStatus


@dataclass
class Step:
    target: int = 0
    version: int = 0  # of the replicas to start
    start: list[Host] = field(default_factory=list)  # once for each replica
    start_extra: list[Host] = field(default_factory=list)  # of the wanted `extra_version`
    stop: list[Replica] = field(default_factory=list)
    move: list[Replica] = field(default_factory=list)  # to serve until they are replaced
    obstacle: str | None = None  # why a replica that is called for has no place


def plan(model: Model, hosts: Hosts, now: datetime) -> Step:
    """Every replica of `model` must be on one of `hosts`."""
    if model.wanted is None:
        return Step(stop=model.live_replicas)
    return _Planner(model, model.wanted, hosts, now).plan()


def _is_ready(replica: Replica) -> bool:
    return replica.state is ReplicaState.READY


class _Planner:
    def __init__(self, model: Model, wanted: DesiredState, hosts: Hosts, now: datetime) -> None:
        self.model, self.hosts, self.now = model, hosts, now
        self.extra_version = wanted.extra_version
        placement = in_force(model, wanted, hosts)
        self.wanted = wanted = replace(wanted, version=wanted.main_version, placement=placement)
        self.target = target_count(model, wanted.placement, hosts)
        self.unavailable, self.surge = wanted.pace.bounds(self.target)
        self.step = Step(self.target, wanted.version)
        self.one_each = wanted.placement.replicas is None

        # These five lists part the replicas; `_stop` moves one to the last.
        self.new: list[Replica] = []
        self.old: list[Replica] = []
        self.leaving: list[Replica] = []
        self.extra: list[Replica] = []
        self.stopping: list[Replica] = []
        for replica in sorted(model.replicas, key=_is_ready, reverse=True):
            self._group_for(replica).append(replica)

    def plan(self) -> Step:
        self._stop([replica for replica in self.leaving if replica.sick or not _is_ready(replica)])
        if (
            self.wanted.phase is RolloutPhase.HALTED
            or not self.model.version(self.wanted.version).file
        ):
            self._keep_stand_ins()
        else:
            self._stop([replica for replica in self.old if not _is_ready(replica)])
            self._scale_down()
            self._start_new()
            self._replace_old()
        self._release_leaving()
        self._even_out()
        self._keep_extra()
        return self.step

    def _group_for(self, replica: Replica) -> list[Replica]:
        if replica.state is ReplicaState.STOPPING:
            return self.stopping
        if replica.version == self.extra_version:
            return self.extra
        if replica.moving or not self._is_placed(replica):
            return self.leaving
        if replica.version != self.wanted.version or replica.sick:
            return self.old
        is_second = self.one_each and any(other.worker == replica.worker for other in self.new)
        return self.leaving if is_second else self.new

    def _is_placed(self, replica: Replica) -> bool:
        return self.hosts[replica.worker].suits(self.wanted.placement)

    def _stop(self, replicas: list[Replica]) -> None:
        for replica in replicas:
            for group in (self.new, self.old, self.leaving, self.extra):
                group[:] = [other for other in group if other is not replica]
            self.stopping.append(replica)
            self.step.stop.append(replica)

    def _room(self, version: int) -> Room:
        placement = self.wanted.placement
        return Room(self.model, self.model.version(version), placement, self.hosts, self.now)

    def _least_needed(self, replicas: list[Replica]) -> Replica:
        crowd = Counter(replica.worker for replica in self.new + self.old)
        version = self.wanted.version
        return min(
            replicas,
            key=lambda r: (_is_ready(r), not r.sick, r.version == version, -crowd[r.worker]),
        )

    def _scale_down(self) -> None:
        for group in (self.new, self.old):
            while len(group) > self.target:
                self._stop([self._least_needed(group)])
        while len(self.new) + len(self.old) > self.target + self.surge:
            self._stop([self._least_needed(self.new + self.old)])

    def _start_new(self) -> None:
        """Stopping replicas count until they are gone."""
        present = len(self.new + self.old) + sum(map(self._is_placed, self.stopping))
        count = min(self.target - len(self.new), self.target + self.surge - present)
        room = self._room(self.wanted.version)
        self._start(room, count, self.step.start)
        if self.one_each and not self.target:
            self.step.obstacle = room.why_none()

    def _start(self, room: Room, count: int, chosen: list[Host]) -> None:
        for _ in range(count):
            if (worker := room.take()) is None:
                self.step.obstacle = room.why_none()
                return
            chosen.append(self.hosts[worker])

    def _replace_old(self) -> None:
        old_stopping = [r for r in self.stopping if r.version != self.wanted.version]
        if not self.old or len(self.old) + len(old_stopping) > self.target:
            return  # scaling down goes first
        if watch.holds_until(self.model, self.now):
            return
        ready = sum(map(_is_ready, self.new + self.old))
        spare = ready - (self.target - self.unavailable)

        # The room as it will be when the stopping are gone and their replacements are placed.
        room = self._room(self.wanted.version)
        room.free(self.stopping)
        missing = self.target - len(self.new + self.old)
        for _ in range(max(missing, len(self.step.start))):
            room.take()

        renewed = Counter(replica.worker for replica in self.new if _is_ready(replica))
        crowd = Counter(replica.worker for replica in self.new + self.old)
        for replica in sorted(
            self.old, key=lambda r: (not r.sick, -crowd[r.worker], -renewed[r.worker])
        ):
            if spare <= 0:
                return
            replaced = ready > self.target or (self.one_each and renewed[replica.worker])
            # An old replica is better than none: it stays unless its successor has a place.
            if replaced or room.take_instead_of(replica):
                self._stop([replica])
                ready, spare = ready - 1, spare - 1
            else:
                self.step.obstacle = room.why_none()

    def _keep_stand_ins(self) -> None:
        version = self.model.last_good
        if version is not None and version != self.wanted.version:
            if not self._is_busy():
                self._stop([r for r in self.old if r.sick and r.version == version][:1])
            standing = sum(replica.version == version for replica in self.old)
            vacant = self.target - len(self.new + self.old + self.stopping)
            self.step.version = version
            count = min(self.wanted.stand_ins - standing, vacant)
            self._start(self._room(version), count, self.step.start)

    def _keep_extra(self) -> None:
        version = self.extra_version
        if version is None or not self.model.version(version).file:
            return
        count = self.wanted.extra_count(self.target)
        self._stop([r for r in self.extra if r.sick or self.hosts[r.worker].told_to_stop])
        staying = [replica for replica in self.extra if self._is_placed(replica)]
        self._stop(staying[count:])
        if sum(map(_is_ready, staying)) >= count:
            self._stop([replica for replica in self.extra if not self._is_placed(replica)])
        room = self._room(version)
        room.reserve(self.step.start, self.model.version(self.step.version))
        obstacle = self.step.obstacle
        self._start(room, count - len(staying), self.step.start_extra)
        if not self.wanted.canary:  # the model is whole without a replica for second opinions
            self.step.obstacle = obstacle

    def _release_leaving(self) -> None:
        """A replica that must leave its worker serves until its successor is ready.

        A drained worker ends that at its deadline. One that was told to stop waits only for a
        successor that is on its way.
        """
        ready = sum(map(_is_ready, self.new + self.old))
        has_no_place = self.one_each and not self.target
        spare = 0 if has_no_place else max(0, ready + len(self.leaving) - self.target)
        self._stop(sorted(self.leaving, key=lambda r: not self._is_draining(r))[:spare])
        if self._is_busy():
            self.step.move = [replica for replica in self.leaving if replica.moving]
            return
        self._stop([r for r in self.leaving if self.hosts[r.worker].told_to_stop])
        if ready:  # with none, a placement that no worker meets takes no model down
            self._stop(
                [r for r in self.leaving if not (self._is_draining(r) or self._is_placed(r))]
            )

    def _is_draining(self, replica: Replica) -> bool:
        return self.hosts[replica.worker].status == WorkerStatus.DRAINING

    def _is_busy(self) -> bool:
        starting = not all(map(_is_ready, self.new + self.old))
        return bool(starting or self.step.start or any(map(self._is_placed, self.stopping)))

    def _even_out(self) -> None:
        """Give a new or returning worker its share, one replica at a time."""
        at_rest = len(self.new) == self.target == len(self.model.replicas) and not self._is_busy()
        if self.one_each or not at_rest or self.wanted.phase is RolloutPhase.HALTED:
            return
        crowd = Counter(r.worker for r in self.new if self.hosts[r.worker].is_active)
        room = self._room(self.wanted.version)
        fewest = room.fewest_held()
        if fewest is not None and max(crowd.values(), default=0) > fewest + 1:
            self.step.move = [max(self.new, key=lambda replica: crowd[replica.worker])]
            self._start(room, 1, self.step.start)
