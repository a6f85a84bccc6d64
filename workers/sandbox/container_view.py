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


class ContainerView:
    """It sees nothing of a daemon in a virtual machine, or from a worker's own container."""

    def __init__(self, daemon: Daemon, container: str, stage: Stage) -> None:
        self._daemon = daemon
        self._container = container
        self._stage = stage
        self._state = in_background(lambda: daemon.api.inspect_container(container)["State"])
        self._alive_at = time.monotonic()  # a busy daemon tells of its end much later
        self._reached_its_limit = False
        self._tight_at = -math.inf

    def sample_cpu(self) -> cpu_use.CpuUse | None:
        """Notes the state of memory too: the container's cgroup is gone when it has ended."""
        if not self._daemon.is_local or not self._state.done() or self._state.exception():
            return None
        with contextlib.suppress(OSError):
            self._look_at_memory()
        if not self._cgroups:
            return None
        return cpu_use.sample(self._state.result()["Pid"], self._cpus)

    @property
    def machine_ran_short(self) -> bool:
        """Whether memory was so scarce at the container's end that it could not reach its limit."""
        recently = self._alive_at - _RECENT_SECONDS
        return not self._reached_its_limit and self._tight_at > recently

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
            self._reached_its_limit |= group.reached(self._stage.memory_bytes)
            unused -= capacity.held_memory_bytes(own)
            above = {"memory": own.parent}
        if capacity.free_memory_bytes(above) < min(unused, _PLENTY_BYTES):
            self._tight_at = time.monotonic()
