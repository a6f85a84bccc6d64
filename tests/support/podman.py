"""A private podman service, with one image made from this machine's static busybox."""

import contextlib
import os
import shutil
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path
from shlex import quote

import pytest

from callboard.processes.supervisor import Child
from tests.support.machines import remove_cgroups
from tests.support.programs import cannot_run
from tests.support.waiting import wait_until
from workers.sandbox import cgroups, trees

IMAGE = "localhost/busybox:test"

_CONTAINERS_CONF = """
[containers]
netns = "none"
log_driver = "k8s-file"
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[network]
network_config_dir = "{home}/networks"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
tmp_dir = "{home}/tmp"
"""
_STORAGE_CONF = """
[storage]
driver = "vfs"
graphroot = "{home}/graph"
runroot = "{home}/run"
"""
_REGISTRIES_CONF = """
[[registry]]
location = "127.0.0.1"
insecure = true
"""


@dataclass(frozen=True)
class Podman:
    url: str  # for DOCKER_HOST
    rootfs: Path  # the image's one layer, as a tar file
    process: Child
    memory_cgroup: Path | None  # above the service and its containers, on v1
    entrance: list[str]  # a command prefix, which confines another podman as the service is
    image: str = IMAGE

    def start(self):
        (socket := Path(self.url.removeprefix("unix://"))).unlink(missing_ok=True)
        self.process.start()
        wait_until(socket.exists, "podman's socket")

    def add_image(self, name, rootfs, *flags):
        changes = ["--change", "ENV PATH=/bin", "--change", 'CMD ["echo", "its own command"]']
        command = ["podman", "import", "--quiet", *changes, *flags, rootfs, name]
        subprocess.run(command, env=self.process.env, check=True, stdout=subprocess.DEVNULL)

    def client(self):
        import docker

        return docker.APIClient(self.url, version="1.41")


@pytest.fixture(scope="session")
def podman():
    if lack := what_is_lacking():
        cannot_run(f"the Docker tests need {lack}")
    with running() as service:
        yield service


@contextlib.contextmanager
def running(entrance=(), output=None):
    """`entrance` is a command prefix, such as one that shows it a machine's mounts."""
    with contextlib.ExitStack() as stack:
        home = Path(tempfile.mkdtemp(prefix="podman-"))  # short: it holds sockets
        stack.callback(trees.remove, home)
        url = f"unix://{home}/api.sock"
        entrance = [*entrance, *_confined(home.name, stack)]
        command = [*entrance, "podman", "system", "service", "-t0", url]
        # It litters its cwd.
        process = Child("podman", command, env=_configure(home), cwd=home, output=output)
        memory = cgroups.own_folders().get("memory")
        rootfs = make_rootfs(home / "rootfs.tar", Path(shutil.which("busybox")).resolve())
        service = Podman(url, rootfs, process, memory and memory / home.name, entrance)
        service.add_image(IMAGE, rootfs)
        service.start()
        stack.callback(process.stop)
        stack.callback(_remove_containers, service)
        yield service


def what_is_lacking():
    for program in ("podman", "runc", "busybox", "unshare"):
        if not shutil.which(program):
            return f"{program} (apt-get install podman runc busybox-static)"
    if subprocess.run(["ldd", shutil.which("busybox")], capture_output=True).returncode == 0:
        return "a static busybox (apt-get install busybox-static)"
    if os.geteuid() != 0 or ("memory" not in cgroups.find().folders and not _has_cgroup_v2()):
        return "root, to run podman with memory limits"
    return None


def _has_cgroup_v2():
    return os.access("/sys/fs/cgroup/cgroup.subtree_control", os.W_OK)


def _confined(name, stack):
    """A command prefix under which podman's mounts and cgroups are ours, and go with us.

    Left alone it puts containers at the top of each v1 hierarchy, beyond this process's limits.
    """
    own = cgroups.own_folders()
    joins, mounts = [], []
    for parent in set(own.values()) if "memory" in own else ():
        (folder := parent / name).mkdir()
        stack.callback(remove_cgroups, folder)
        if parent == own.get("cpuset"):
            for setting in ("cpuset.cpus", "cpuset.mems"):
                (folder / setting).write_text((parent / setting).read_text())
        if parent == own.get("cpu"):  # beside other tests, it might really be too slow
            (folder / "cpu.shares").write_text("8192")
        top = next(path for path in folder.parents if path.is_mount())
        joins.append(f"echo 0 >{quote(str(folder))}/cgroup.procs")
        mounts.append(f"mount --bind {quote(str(folder))} {quote(str(top))}")

    def then(steps):
        return ["sh", "-c", " && ".join([*steps, 'exec "$@"']), "sh"]

    return [*then(joins), "unshare", "--mount", *["--cgroup"] * bool(joins), *then(mounts)]


def _configure(home):
    env = {"PATH": os.environ["PATH"], "HOME": str(home)}
    for variable, text in {
        "CONTAINERS_CONF": _CONTAINERS_CONF,
        "CONTAINERS_STORAGE_CONF": _STORAGE_CONF,
        "CONTAINERS_REGISTRIES_CONF": _REGISTRIES_CONF,
    }.items():
        env[variable] = str(home / f"{variable.lower()}.conf")
        Path(env[variable]).write_text(text.format(home=home))
    return env


def make_rootfs(path, busybox):
    programs = subprocess.check_output(["busybox", "--list"], text=True).split()
    with tarfile.open(path, "w") as archive:
        archive.add(busybox, "bin/busybox")
        for name in sorted(set(programs) - {"busybox"}):
            link = tarfile.TarInfo(f"bin/{name}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            archive.addfile(link)
    return path


def _remove_containers(service):
    with service.client() as api:
        for container in api.containers(all=True):
            api.remove_container(container, force=True)
