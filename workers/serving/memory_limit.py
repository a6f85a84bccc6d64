"""A replica's declared memory, as a cgroup's limit where the host lets us make one."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from callboard.common.ids import digest, random_id
from callboard.common.limits import spell_bytes
from workers.sandbox import cgroups
from workers.sandbox.cgroups import Cgroups

_first_use = threading.Lock()


@dataclass(frozen=True)
class MemoryLimit:
    group: Cgroups
    size: int

    def admit(self, pid: int) -> None:
        (self.group.folders["memory"] / "cgroup.procs").write_text(str(pid))

    def kill_reason(self) -> str | None:
        """If the kernel has killed one of its processes for memory."""
        if not self.group.memory_kills():
            return None
        if not self.group.reached(self.size):
            return "it was killed because its worker ran out of memory"
        return f"it was killed for using more than its --memory of {spell_bytes(self.size)}"


@contextmanager
def limited_to(size: int | None, worker: str) -> Iterator[MemoryLimit | None]:
    """`None` if there is no limit, or no way to enforce it."""
    # An agent runs in its own folder, so this is no other's on the machine.
    prefix = f"callboard-replica-{digest(f'{Path.cwd()}/{worker}')[:12]}-"
    with _first_use:
        parent = _parent(prefix) if size else Cgroups({})
    if not size or "memory" not in parent.folders:
        yield None
        return
    folder = parent.folders["memory"] / (prefix + random_id())
    folder.mkdir()
    try:
        group = Cgroups({"memory": folder}, parent.unified)
        group.limit_memory(size)
        yield MemoryLimit(group, size)
    finally:
        cgroups.remove(folder)


@functools.cache
def _parent(prefix: str) -> Cgroups:
    found = cgroups.find()
    for left_by_a_killed_agent in found.children(prefix):
        cgroups.remove(left_by_a_killed_agent)
    return found
