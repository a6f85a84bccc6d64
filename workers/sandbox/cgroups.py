"""A cgroup for each stage, below the worker's own, where the host lets us make one."""

import contextlib
import errno
import logging
import os
import signal
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from callboard.common.ids import random_id
from callboard.processes import systemd
from callboard.protocol.stages import Stage

_CONTROLLERS = ("memory", "pids", "cpuset", "cpu")  # `cpu` needs no setting: shares start equal
_SELF = Path("/proc/self")
_WORKER_LEAF = "callboard-worker"
_SANDBOX_PROCESSES = 2  # bwrap, and its init
_EMPTY_WITHIN_SECONDS = 5
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cgroups:
    """A folder for each controller. With cgroup v2 they are all the same one."""

    folders: dict[str, Path]
    unified: bool = False

    @contextlib.contextmanager
    def child(self, name: str, stage: Stage, cpus: str) -> Iterator["Cgroups"]:
        used = {key: path / name for key, path in self.folders.items() if cpus or key != "cpuset"}
        with contextlib.ExitStack() as stack:
            for folder in set(used.values()):
                folder.mkdir()
                stack.callback(remove, folder)
            child = Cgroups(used, self.unified)
            child.limit(stage, cpus)
            yield child

    def children(self, prefix: str) -> list[Path]:
        return [path for top in set(self.folders.values()) for path in top.glob(f"{prefix}*")]

    def limit_memory(self, memory_bytes: int) -> None:
        if memory := self.folders.get("memory"):
            size = str(memory_bytes)
            (memory / ("memory.max" if self.unified else "memory.limit_in_bytes")).write_text(size)
            swap = memory / ("memory.swap.max" if self.unified else "memory.memsw.limit_in_bytes")
            if swap.exists():
                swap.write_text("0" if self.unified else size)

    def limit(self, stage: Stage, cpus: str) -> None:
        self.limit_memory(stage.memory_bytes)
        if pids := self.folders.get("pids"):
            (pids / "pids.max").write_text(str(stage.processes + _SANDBOX_PROCESSES))
        if cpuset := self.folders.get("cpuset"):
            if not self.unified:
                (cpuset / "cpuset.mems").write_text((cpuset.parent / "cpuset.mems").read_text())
            (cpuset / "cpuset.cpus").write_text(cpus)

    @property
    def entrances(self) -> list[str]:
        """The files where a process writes 0 to join. `tasks` spares it a slow global lock."""
        name = "cgroup.procs" if self.unified else "tasks"
        return [str(folder / name) for folder in set(self.folders.values())]

    def peak_memory_bytes(self) -> int | None:
        text = self._read("memory.peak" if self.unified else "memory.max_usage_in_bytes")
        return int(text) if text else None

    def memory_kills(self) -> int:
        return self._count("memory.events" if self.unified else "memory.oom_control", "oom_kill")

    def was_refused_a_process(self) -> bool:
        """By its own limit or, on most kernels, by one above it."""
        with contextlib.suppress(KeyError, FileNotFoundError):
            return (self.folders["pids"] / "pids.events").read_text().split()[1] != "0"
        return False

    def reached(self, memory_bytes: int) -> bool:
        """Whether its own limit was met, rather than the machine's."""
        if self.unified:
            return self._count("memory.events", "oom") > 0
        peak = int(self._read("memory.memsw.max_usage_in_bytes") or self.peak_memory_bytes() or 0)
        return peak >= 0.9 * memory_bytes

    def _count(self, file: str, key: str) -> int:
        return int(dict(line.split() for line in self._read(file).splitlines()).get(key, 0))

    def _read(self, file: str) -> str:
        with contextlib.suppress(KeyError, FileNotFoundError):
            return (self.folders["memory"] / file).read_text()
        return ""


def find(proc: Path = _SELF) -> Cgroups:
    """The cgroups in which this process may make children; often none."""
    own = own_folders(proc)
    separate = {name: own[name] for name in _CONTROLLERS if name in own and _usable(own[name])}
    if not separate and "" in own:
        with contextlib.suppress(OSError):
            return _delegated(own[""])
    return Cgroups(separate)


def remove(folder: Path) -> None:
    deadline = time.monotonic() + _EMPTY_WITHIN_SECONDS
    with contextlib.suppress(FileNotFoundError):
        while True:
            try:
                return folder.rmdir()
            except OSError as error:
                if error.errno == errno.ENOENT:
                    raise
                if error.errno != errno.EBUSY or time.monotonic() > deadline:
                    return _log.warning("can't remove %s: %s", folder, error)
            for pid in _members(folder):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.001)


def _members(folder: Path) -> list[int]:
    # A process of another pid namespace is listed as 0, which would mean ourselves.
    return [int(pid) for pid in (folder / "cgroup.procs").read_text().split() if pid != "0"]


def own_folders(proc: Path = _SELF, of: Path | None = None) -> dict[str, Path]:
    """By controller; the v2 hierarchy has the empty name. `of` is another process in /proc."""
    folders = {}
    with contextlib.suppress(FileNotFoundError):
        rows = [line.split(":", 2) for line in ((of or proc) / "cgroup").read_text().splitlines()]
        paths = {name: Path(path) for _, names, path in rows for name in names.split(",")}
        for line in (proc / "mountinfo").read_text(errors="replace").splitlines():
            _, _, _, root, mount_point, *_, kind, _, options = line.split(" ")
            for name in {"cgroup": options.split(","), "cgroup2": [""]}.get(kind, []):
                if name in paths and paths[name].is_relative_to(root):
                    folders[name] = mount_point / paths[name].relative_to(root)
    return folders


def _usable(folder: Path) -> bool:
    trial = folder / f"callboard-trial-{random_id()}"
    try:
        trial.mkdir()
        trial.rmdir()
    except OSError:
        return False
    return True


def _delegated(folder: Path) -> Cgroups:
    """v2 gives controllers only to the children of an empty cgroup, so the worker steps down."""
    if folder.name == _WORKER_LEAF:
        folder = folder.parent
    if not os.access(folder, os.W_OK) or not _is_ours(folder) or not _usable(folder):
        return Cgroups({})
    offered = (folder / "cgroup.controllers").read_text().split()
    names = [name for name in _CONTROLLERS if name in offered]
    if names:
        (folder / _WORKER_LEAF).mkdir(exist_ok=True)
        for pid in _members(folder):
            with contextlib.suppress(ProcessLookupError):
                (folder / _WORKER_LEAF / "cgroup.procs").write_text(str(pid))
        (folder / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in names))
    return Cgroups(dict.fromkeys(names, folder), unified=True)


def _is_ours(folder: Path) -> bool:
    """Given by systemd's `Delegate=yes`, or the top of a container's own hierarchy."""
    # The machine's own top has no `cgroup.type`.
    in_container = folder.is_mount() and (folder / "cgroup.type").exists()
    if in_container or {"user.delegate", "trusted.delegate"} & set(os.listxattr(folder)):
        return True
    # A user's own manager leaves no mark, nor does a systemd before 251 that others can read.
    if folder.suffix not in (".service", ".scope"):
        return False
    of_user = any(above.name.startswith("user@") for above in folder.parents)
    return systemd.properties(folder.name, "Delegate", of_user=of_user).get("Delegate") == "yes"
