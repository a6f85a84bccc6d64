"""A running container as this machine's kernel sees it, which is more than its daemon tells."""

import contextlib
import functools
import math
import time
from pathlib import Path

from callboard.common import limits
from callboard.protocol.stages import Stage
from workers.sandbox import capacity, cgroups, cpu_use
from workers.sandbox.daemon import Daemon, in_background

_PLENTY_BYTES = 256 * limits.MIB  # more than a process can take between two samples
_RECENT_SECONDS = 2
# For the daemon to tell of its start or its end, which is not charged to the stage.
_WAITING = cpu_use.CpuUse(seconds=0, runnable=[0], cpus=1)


class ContainerView:
    """It sees nothing of a daemon in a virtual machine, or from a worker's own container."""

    def __init__(self, daemon: Daemon, container: str, stage: Stage) -> None:
        self._daemon = daemon
        self._container = container
        self._stage = stage
        self._state = in_background(lambda: daemon.api.inspect_container(container)["State"])
        self.was_seen = False
        self.reached_its_limit = False
        self._lost_a_process = False  # for want of memory
        self._alive_at = time.monotonic()  # a busy daemon tells of its end much later
        # A container that meets the shortage at once is gone before the first sample.
        is_tight = daemon.is_local and _is_tight(daemon.cgroups_above, stage.memory_bytes)
        self._tight_at = self._alive_at if is_tight else -math.inf

    def sample_cpu(self) -> cpu_use.CpuUse | None:
        """Notes the state of memory too: the container's cgroup is gone when it has ended."""
        if not self._daemon.is_local:
            return None
        if not self._state.done():
            return _WAITING
        if self._state.exception():
            return None
        pid = self._state.result()["Pid"]
        if self._cgroups and not Path(f"/proc/{pid}").exists():
            return _WAITING
        with contextlib.suppress(OSError):
            self._look_at_memory()
        return cpu_use.sample(pid, self._cpus) if self._cgroups else None

    @property
    def machine_ran_short(self) -> bool:
        """Whether its limit was out of reach, at a kill or at its end, for want of memory."""
        was_tight = self._tight_at > self._alive_at - _RECENT_SECONDS
        return not self.reached_its_limit and (self._lost_a_process or was_tight)

    @functools.cached_property
    def _cgroups(self) -> capacity.Folders:
        folders = cgroups.own_folders(of=Path(f"/proc/{self._state.result()['Pid']}"))
        # In another pid namespace, that number is some other process.
        return folders if any(self._container in str(path) for path in folders.values()) else {}

    @functools.cached_property
    def _cpus(self) -> int:
        cores = set(range(self._daemon.info["NCPU"]))
        return capacity.cpus(self._cgroups, len(cores & self._stage.cpus or cores))

    def _look_at_memory(self) -> None:
        own = capacity.cgroup_of(self._cgroups, "memory")
        if not own or own.exists():
            self._alive_at = time.monotonic()
        unused, above = self._stage.memory_bytes, {}
        if own:
            group = cgroups.Cgroups({"memory": own}, unified="memory" not in self._cgroups)
            self._lost_a_process |= group.memory_kills() > 0
            self.reached_its_limit |= group.reached(self._stage.memory_bytes)
            unused -= capacity.held_memory_bytes(own)
            self._daemon.cgroups_above = above = {"memory": own.parent}
            self.was_seen = True
        if _is_tight(above, unused):
            self._tight_at = time.monotonic()


def _is_tight(folders: capacity.Folders, wanted_bytes: int) -> bool:
    return capacity.free_memory_bytes(folders) < min(wanted_bytes, _PLENTY_BYTES)
