"""The bwrap command line: all that a `host` stage can see and do."""

import contextlib
import ctypes
import functools
import os
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from callboard.protocol.stages import Stage
from workers.sandbox import seccomp, usage
from workers.sandbox.endings import HostFault
from workers.sandbox.workspace import JOB, Workspace

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32")
# What compilers and runtimes read from /etc. The rest of it may hold secrets.
_SETTINGS = ("alternatives", "ld.so.cache", "java*", "R", "ghc*", "fonts", "texmf", "maven")
_NETWORK_SETTINGS = ("resolv.conf", "services", "ssl/certs", "pki/tls/certs", "pki/ca-trust")
_INNER_UID = 1000
# Ranges that neither distributions nor systemd hand out. A container may map only the second.
_SPARE_UIDS = (range(0x7000_0000, 0x7100_0000), range(60_600, 61_100))
_MFD_CLOEXEC = 1
_libc = ctypes.CDLL(None, use_errno=True)


@dataclass(frozen=True)
class Command:
    arguments: list[str]  # ends where the program to run inside begins
    fds: list[int]  # for `pass_fds`; good for one run


@contextlib.contextmanager
def bwrap_command(
    bwrap: Path | str, stage: Stage, workspace: Workspace, files: Mapping[str, str] | None = None
) -> Iterator[Command]:
    """Bare bubblewrap is `subprocess.run([*command.arguments, "true"], pass_fds=command.fds)`."""
    fds: list[int] = []

    def in_memory(data: bytes) -> str:
        fds.append(_memory_file())
        os.pwrite(fds[-1], data, 0)
        return str(fds[-1])

    try:
        uid = job_uid(workspace)
        arguments = [str(bwrap), *_isolation(stage, uid), *_mounts(stage, workspace)]
        for path, text in {**_identity_files(stage, uid or _INNER_UID), **(files or {})}.items():
            arguments += ["--file", in_memory(text.encode()), path]
        if rules := seccomp.program():
            arguments += ["--seccomp", in_memory(rules)]
        arguments += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", str(JOB), "--"]
        yield Command(arguments + _drop_root(uid), fds)
    finally:
        for fd in fds:
            os.close(fd)


def _memory_file() -> int:
    """conda-forge's Python lacks `os.memfd_create`, being built for a C library without it."""
    fd: int = _libc.memfd_create(b"callboard", _MFD_CLOEXEC)
    if fd < 0:
        raise OSError(ctypes.get_errno(), f"memfd_create: {os.strerror(ctypes.get_errno())}")
    return fd


def job_uid(workspace: Workspace) -> int | None:
    """Whom a root worker's job runs as: a user of its own, so that jobs share no quota."""
    if os.geteuid() != 0:
        return None
    spare = _spare_uids()
    return spare[zlib.crc32(workspace.id.encode()) % len(spare)]


@functools.cache
def _spare_uids() -> range:
    mapped = [line.split() for line in Path("/proc/self/uid_map").read_text().splitlines()]
    for spare in _SPARE_UIDS:
        if any(int(low) <= spare.start and spare.stop <= int(low) + int(n) for low, _, n in mapped):
            return spare
    raise HostFault("root has no other user to run jobs as here; run as an ordinary user")


def _isolation(stage: Stage, uid: int | None) -> list[str]:
    flags = "--die-with-parent --new-session --unshare-pid --unshare-ipc --unshare-uts"
    flags += " --unshare-cgroup-try --cap-drop ALL"
    if not stage.networking:
        flags += " --unshare-net"
    if uid is None:
        flags += f" --unshare-user --disable-userns --uid {_INNER_UID} --gid {_INNER_UID}"
    else:
        # Root does the mounting, so a 0700 home is no obstacle. `_drop_root` uses these up.
        flags += " --cap-add CAP_SETUID --cap-add CAP_SETGID --cap-add CAP_SETPCAP"
    return [*flags.split(), "--hostname", stage.hostname or Stage.hostname]


def _drop_root(uid: int | None) -> list[str]:
    if uid is None:
        return []
    drop = f"--reuid={uid} --regid={uid} --clear-groups --inh-caps=-all --bounding-set=-all"
    return ["setpriv", *drop.split(), "--"]


def _mounts(stage: Stage, workspace: Workspace) -> list[str]:
    arguments = [*_system_mounts(stage.networking), "--proc", "/proc", "--dev", "/dev"]
    for folder in usage.MEMORY_FOLDERS:
        arguments += ["--perms", "1777", "--size", str(stage.memory_bytes), "--tmpfs", folder]
    for bind in workspace.binds:
        arguments += _bind(str(bind.source), bind.at, "--bind" if bind.writable else "--ro-bind")
    return arguments


@functools.cache
def _system_mounts(networking: bool) -> list[str]:
    arguments = ["--dir", "/etc"]
    for path in (Path("/", name) for name in _SYSTEM):
        if path.is_symlink():
            arguments += ["--symlink", str(path.readlink()), str(path)]
        elif path.exists():
            arguments += ["--ro-bind", str(path), str(path)]
    for pattern in _SETTINGS + (_NETWORK_SETTINGS if networking else ()):
        for path in sorted(Path("/etc").glob(pattern)):
            arguments += _bind(str(path), PurePosixPath(path), "--ro-bind-try")
    return arguments


def _bind(source: str, at: PurePosixPath, flag: str) -> list[str]:
    # Parents that bwrap makes by itself are 0700, and would shut out a job that is not root.
    parents = [word for parent in reversed(at.parents[:-1]) for word in ("--dir", str(parent))]
    return [*parents, flag, source, str(at)]


def _identity_files(stage: Stage, uid: int) -> dict[str, str]:
    return {
        "/etc/passwd": f"root:x:0:0::/:/bin/sh\njob:x:{uid}:{uid}::/tmp:/bin/sh\n",
        "/etc/group": f"root:x:0:\njob:x:{uid}:\n",
        "/etc/hosts": f"127.0.0.1 localhost {stage.hostname}\n::1 localhost\n",
    }
