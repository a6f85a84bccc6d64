"""The runner for the image "host": this machine's system folders, read-only, with no daemon."""

import contextlib
import dataclasses
import functools
import os
import shutil
import signal
import stat
import sys
from collections.abc import Callable
from pathlib import Path

import psutil

from callboard.protocol.stages import Stage
from workers.sandbox import apparmor, cgroups, launcher, trees, usage
from workers.sandbox.bwrap_command import bwrap_command, job_uid
from workers.sandbox.bwrap_process import BwrapProcess
from workers.sandbox.endings import Ending, GraderFault, HostFault, StageResult
from workers.sandbox.output import OnOutput
from workers.sandbox.watch import Watch, usable_cpus
from workers.sandbox.workspace import Workspace


class BubblewrapRunner:
    def __init__(self, bwrap: Path | None, tag: str) -> None:
        self.bwrap = bwrap.absolute() if bwrap else None
        self._cgroup_prefix = f"callboard-{tag}-"

    @functools.cached_property
    def _cgroups(self) -> cgroups.Cgroups:
        return cgroups.find()

    def limits(self) -> dict[str, str]:
        have = self._cgroups.folders
        return {
            "timeout": "watched",
            "disk": "watched",
            "memory": "kernel" if "memory" in have else "watched",
            "processes": "kernel",
            "cpuset_cpus": "kernel" if "cpuset" in have else "advisory",
        }

    def clean_up(self, in_use: Callable[[str], bool]) -> None:
        for folder in self._cgroups.children(self._cgroup_prefix):
            if not in_use(folder.name.removeprefix(self._cgroup_prefix)):
                cgroups.remove(folder)

    def run(self, stage: Stage, workspace: Workspace, watch: Watch, emit: OnOutput) -> StageResult:
        bwrap = self._find_bwrap()
        cpus = usable_cpus(stage, os.sched_getaffinity(0))
        if uid := job_uid(workspace):
            _hand_over(workspace, uid)
        with contextlib.ExitStack() as stack:
            name = self._cgroup_prefix + workspace.id
            group = stack.enter_context(self._cgroups.child(name, stage, cpus))
            script = launcher.script(stage, workspace, "" if "cpuset" in group.folders else cpus)
            with bwrap_command(bwrap, stage, workspace, {launcher.PATH: script}) as bare:
                arguments = [*bare.arguments, "/bin/sh", launcher.PATH]
                fds = [*bare.fds, *workspace.inherited_fds]
                command = dataclasses.replace(bare, arguments=arguments, fds=fds)
                process = BwrapProcess(command, group.entrances, stack)
            if (answer := process.wait_for_answer(watch.stop)) != launcher.READY:
                raise GraderFault(answer)
            memory = None if "memory" in group.folders else stage.memory_bytes
            device = workspace.path.stat().st_dev
            with watch.running(lambda: usage.sample(process.root, device, memory)):
                ending = process.follow(emit, watch.reason_to_kill)
            return StageResult(
                _ending(ending, process.returncode, stage, group),
                process.returncode if process.returncode >= 0 else 128 + signal.SIGKILL,
                watch.seconds,
                group.peak_memory_bytes() or watch.peak_memory_bytes,
            )

    def _find_bwrap(self) -> str:
        if sys.platform != "linux":
            raise HostFault('bubblewrap needs Linux; name a Docker image instead of "host"')
        if found := shutil.which(self.bwrap or "bwrap"):
            return found
        raise HostFault(f"{self.bwrap or 'bwrap'} was not found; install the bubblewrap package")


def _hand_over(workspace: Workspace, uid: int) -> None:
    for bind in workspace.binds:
        if bind.writable:
            trees.give(bind.source, uid)
        elif not bind.source.stat().st_mode & stat.S_IROTH:
            raise HostFault(f"{bind.source} must be readable by all users, since a job is not root")


def _ending(ending: Ending, returncode: int, stage: Stage, group: cgroups.Cgroups) -> Ending:
    # The count, not the exit code: a parent can exit 0 after its children were killed.
    if ending is not Ending.CANCELLED and group.memory_kills():
        if group.reached(stage.memory_bytes):
            return Ending.OUT_OF_MEMORY
        if stage.memory_bytes >= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
            raise GraderFault(f"used up the worker's memory, which is less than {stage.memory}")
        raise HostFault("the worker ran out of memory before the stage reached its own limit")
    if ending is Ending.EXITED and returncode < 0:
        raise HostFault(f"the sandbox was killed from outside, by signal {-returncode}")
    return ending


def advice(problem: str, bwrap: Path | None) -> str:
    """How to mend what bwrap complains of."""
    if "Unknown option" in problem:
        return "; install bubblewrap 0.8 or newer"
    if "setpriv" in problem:
        return "; install util-linux, or run as an ordinary user"
    if not any(words in problem for words in ("namespace", "uid map", "not permitted", "denied")):
        return ""
    if apparmor.restricts_user_namespaces() and (in_use := shutil.which(bwrap or "bwrap")):
        return (
            "; AppArmor denies user namespaces to bwrap. To allow them, run this on the "
            f"machine itself, outside any container: {apparmor.allowing(Path(in_use))}"
        )
    return "; allow user namespaces (in a container, lift its seccomp, AppArmor and /proc masks)"


def kill_stranded(directory: Path, in_use: Callable[[str], bool]) -> None:
    """End the bwraps of abandoned jobs below `directory`, which may be in no cgroup of ours.

    If a worker is killed just as bwrap starts, the inner half waits for the outer one for ever.
    """
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.name() == "bwrap":
                jobs = [Path(word).parent for word in process.cmdline()]
                if any(job.parent == directory and not in_use(job.name) for job in jobs):
                    process.kill()
