"""Workers on machines of their own, which a test can make slow, small or lacking.

A machine is a set of cgroups below this process's, and a mount namespace in which the worker's
folder is a small file system. The namespace goes with the last process in it.
"""

import contextlib
import errno
import os
import shutil
import subprocess
from pathlib import Path
from shlex import quote

from callboard.common.ids import random_id
from callboard.processes.supervisor import Child
from tests.support.fleet import Fleet
from tests.support.waiting import wait_until
from workers.sandbox import capacity, cgroups

TOOLS = "/usr/local/sbin"  # on a stage's PATH. Each machine has its own
_CONTROLLERS = ("cpu", "memory", "pids")
_PERIOD = 100_000  # microseconds


def why_not():
    if os.geteuid() != 0 or not set(_CONTROLLERS) <= cgroups.find().folders.keys():
        return "a worker's own machine needs root, and cgroups for CPU, memory and processes"
    if not shutil.which("nsenter") or subprocess.run(["unshare", "--mount", "true"]).returncode:
        return "a worker's own machine needs util-linux, and mount namespaces"
    return None


class Machine:
    """`disk` holds tmpfs's options, such as `size=32m`. What a job writes there is memory too."""

    def __init__(self, folder, disk, stack):
        self._disk = folder
        self._tools = folder.with_name(f"{folder.name}-tools")
        for each in (folder, self._tools):
            each.mkdir(parents=True)
        script = 'mount -t tmpfs -o "$1" disk "$2" && mount --bind "$3" "$4" && exec sleep infinity'
        arguments = [f"{disk},mode=700", str(folder), str(self._tools), TOOLS]
        holder = Child("machine", ["unshare", "--mount", "sh", "-c", script, "sh", *arguments])
        holder.start()
        stack.callback(holder.kill)
        process = Path(f"/proc/{holder.pid}")
        wait_until(lambda: (process / "comm").read_text() == "sleep\n", "the machine's mounts")
        self.folder = process / "root" / folder.relative_to("/")  # as this process reaches it
        self.cgroups = _make_cgroups(stack)
        joins = " && ".join(f"echo 0 >{quote(str(it))}/cgroup.procs" for it in self._worker_cgroups)
        self.mounts = ["nsenter", f"--mount={process}/ns/mnt", "--wd=."]
        self.entrance = ["sh", "-c", f'{joins} && exec "$@"', "sh", *self.mounts]

    def install(self, tool, script='cat "$@"'):
        (draft := self._tools / f".{random_id()}").write_text(f"#!/bin/sh\n{script}\n")
        draft.chmod(0o755)
        draft.rename(self._tools / tool)

    def resize_disk(self, disk):
        subprocess.run([*self.mounts, "mount", f"-oremount,{disk}", self._disk], check=True)

    def limit_cpus(self, cpus):
        quota, folder = int(cpus * _PERIOD), self.cgroups.folders["cpu"]
        if self.cgroups.unified:
            (folder / "cpu.max").write_text(f"{quota} {_PERIOD}")
        else:
            (folder / "cpu.cfs_quota_us").write_text(str(quota))

    @contextlib.contextmanager
    def leaving_processes(self, count):
        folder = self.cgroups.folders["pids"]
        (folder / "pids.max").write_text(str(int((folder / "pids.current").read_text()) + count))
        yield
        (folder / "pids.max").write_text("max")

    def leaving_memory(self, size):
        return leaving_memory(self.cgroups.folders["memory"], size)

    @contextlib.contextmanager
    def leaving_disk(self, size):
        """As when something else on the machine takes the rest."""
        ballast = self.folder / "ballast"
        # An error means that a job took the last of it.
        with contextlib.suppress(OSError), ballast.open("wb", buffering=0) as file:
            while shutil.disk_usage(self.folder).free > size:
                file.write(bytes(2**18))
        yield
        ballast.unlink(missing_ok=True)

    @property
    def has_starved_the_worker(self):
        """Whether the kernel has killed one of the worker's own processes for memory."""
        leaf = "callboard-worker" if self.cgroups.unified else ""
        return capacity.memory_kills({"memory": self.cgroups.folders["memory"] / leaf}) > 0

    @property
    def _worker_cgroups(self):
        leaf = "callboard-worker" if self.cgroups.unified else ""
        return {folder / leaf for folder in self.cgroups.folders.values()}


@contextlib.contextmanager
def leaving_memory(cgroup, size):
    """Lowers a cgroup's limit to `size` more than it holds."""
    is_v2 = (cgroup / "memory.max").exists()
    limit = cgroup / ("memory.max" if is_v2 else "memory.limit_in_bytes")

    def lowered():
        try:
            return limit.write_text(str(capacity.held_memory_bytes(cgroup) + size))
        except OSError as error:
            if error.errno != errno.EBUSY:  # it has grown meanwhile
                raise

    wait_until(lowered, "the limit to be taken")
    try:
        yield
    finally:
        limit.write_text("max" if is_v2 else "-1")


def _make_cgroups(stack):
    ours, name = cgroups.find(), f"machine-{random_id()}"
    made = {key: ours.folders[key] / name for key in _CONTROLLERS}
    for folder in set(made.values()):
        folder.mkdir()
        stack.callback(remove_cgroups, folder)
        if ours.unified:  # as systemd's `Delegate=yes` leaves it
            os.setxattr(folder, "user.delegate", b"1")
            (folder / "callboard-worker").mkdir()
    # Ahead of other tests' processes, beside which it might really be too slow.
    setting, weight = ("cpu.weight", 800) if ours.unified else ("cpu.shares", 8192)
    (made["cpu"] / setting).write_text(str(weight))
    return cgroups.Cgroups(made, ours.unified)


def remove_cgroups(top):
    for folder, _, _ in os.walk(top, topdown=False):
        cgroups.remove(Path(folder))


class FleetOfMachines(Fleet):
    """A worker that was given a machine runs there, each time that it is started."""

    def __init__(self, mongodb_server=None, **settings):
        super().__init__(mongodb_server, **{"min_free_disk": 4, **settings})
        self.machines = {}

    def add_machine(self, worker_id, disk="size=1g"):
        machine = Machine(self.worker_folder(worker_id), disk, self._cleanup)
        return self.machines.setdefault(worker_id, machine)

    def child(self, name, arguments, env):
        child = super().child(name, arguments, env)
        if name in self.machines:
            child.argv[:0] = self.machines[name].entrance
        return child
