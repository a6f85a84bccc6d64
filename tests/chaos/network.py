"""A network that is the round's own: a hub namespace, and one more for each worker host.

No link or address is made in the machine's namespace. The namespaces have no names, so they go
with the last process in them, even after a SIGKILL.
"""

import ctypes
import os
import shutil
import subprocess
from pathlib import Path

from callboard.processes.supervisor import Child
from tests.support.waiting import wait_until

HUB = "192.0.2.1"
_CLONE_NEWNET = 0x40000000


def why_not():
    if os.geteuid() != 0:
        return "network namespaces need root"
    if missing := [name for name in ("ip", "unshare", "nsenter") if not shutil.which(name)]:
        return f"network namespaces need iproute2 and util-linux; {missing[0]} was not found"
    trial = subprocess.run(["unshare", "--net", "true"], capture_output=True, text=True)
    return f"no network namespace can be made: {trial.stderr.strip()}" if trial.returncode else None


class Network:
    """Moves this process into the hub for good. Make it before any thread or connection."""

    def __init__(self):
        if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), "can't make a network namespace")
        _ip("link set lo up", f"address add {HUB}/32 dev lo")
        self._holders = {}
        self._addresses = {}

    def add_host(self, name):
        """Gives the words that run a command on the new host."""
        holder = self._holders[name] = Child(name, ["unshare", "--net", "sleep", "infinity"])
        holder.start()
        theirs, ours = (Path(f"/proc/{pid}/ns/net") for pid in (holder.pid, os.getpid()))
        wait_until(lambda: theirs.readlink() != ours.readlink(), f"the namespace of {name}")
        subnet = 4 * len(self._holders)
        gateway, address = f"192.0.2.{subnet + 1}", f"192.0.2.{subnet + 2}"
        self._addresses[name] = address
        _ip(
            f"link add name to-{name} type veth peer name eth0 netns {holder.pid}",
            f"address add {gateway}/30 dev to-{name}",
            f"link set to-{name} up",
        )
        inside = ["nsenter", f"--net={theirs}"]
        _ip(
            "link set lo up",
            f"address add {address}/30 dev eth0",
            "link set eth0 up",
            f"route add default via {gateway}",
            inside=inside,
        )
        return inside

    def cut(self, *names):
        _ip(*(f"link set to-{name} down" for name in names))

    def reconnect(self, *names):
        _ip(*(f"link set to-{name} up" for name in names))

    def drop_replies(self, *names):
        """What a host sends on an open connection still arrives, but it never learns so."""
        _ip(*(f"route add blackhole {self._addresses[name]}/32" for name in names))

    def pass_replies(self, *names):
        _ip(*(f"route delete blackhole {self._addresses[name]}/32" for name in names))

    def close(self):
        for holder in self._holders.values():
            holder.kill()


def _ip(*commands, inside=()):
    subprocess.run([*inside, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)
