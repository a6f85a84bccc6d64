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

from callboard.protocol.room import Void
from callboard.protocol.stages import Stage
from workers.sandbox import apparmor, capacity, cgroups, cpu_use, launcher, trees, usage
from workers.sandbox.bwrap_command import bwrap_command, job_uid
from workers.sandbox.bwrap_process import BwrapProcess
from workers.sandbox.endings import Ending, GraderFault, HostFault, StageResult
from workers.sandbox.output import OnOutput
from workers.sandbox.watch import Watch, usable_cpus
from workers.sandbox.workspace import Workspace

_LEAST_FREE_PROCESSES = 8  # the count wavers at its limit, as processes end


class BubblewrapRunner:
    def __init__(self, bwrap: Path | None, tag: str) -> None:
        self.bwrap = bwrap.absolute() if bwrap else None
        self._cgroup_prefix = f"callboard-{tag}-"

    @functools.cached_property
    def _cgroups(self) -> cgroups.Cgroups:
        return cgroups.find()

    @functools.cached_property
    def _own_cgroups(self) -> capacity.Folders:
        return cgroups.own_folders()

    @functools.cached_property
    def _fatal_cgroups(self) -> list[Path]:
        """Jobs must be stopped before these fill, or the kernel kills the worker with them."""
        return capacity.killed_together(self._own_cgroups)

    def limits(self) -> dict[str, str]:
        have = self._cgroups.folders
        return {
            "timeout": "watched",
            "disk": "watched",
            "memory": "kernel" if "memory" in have else "watched",
            "processes": "kernel",
            "cpu_share": "kernel" if "cpu" in have else "watched",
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
            kills_before = 0 if "memory" in group.folders else self._memory_kills(group)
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
            sample_cpu = self._cpu_sampler(process, watch, group)

            def sample() -> usage.Sample:
                if any(map(capacity.is_nearly_full, self._fatal_cgroups)):
                    watch.shortages.note(Void.MEMORY)
                return usage.sample(process.root, device, memory)

            with watch.running(sample, sample_cpu):
                ending = process.follow(emit, watch.reason_to_kill)
            if group.was_refused_a_process() and self._free_processes() < stage.processes:
                watch.shortages.note(Void.PROCESSES)
            # The count, not the exit code: a parent can exit 0 after its children were killed.
            if ending is not Ending.CANCELLED and self._memory_kills(group) > kills_before:
                if "memory" in group.folders and group.reached(stage.memory_bytes):
                    ending = Ending.OUT_OF_MEMORY
                else:
                    watch.shortages.note(Void.MEMORY)
            elif ending is Ending.EXITED and (code := process.returncode) < 0:
                raise HostFault(f"the sandbox was killed from outside, by signal {-code}")
            return StageResult(
                ending,
                process.returncode if process.returncode >= 0 else 128 + signal.SIGKILL,
                watch.seconds,
                group.peak_memory_bytes() or watch.peak_memory_bytes,
            )

    def _free_processes(self) -> int:
        return capacity.free_processes(self._own_cgroups)

    def _memory_kills(self, group: cgroups.Cgroups) -> int:
        """A stage with no cgroup of its own is in the worker's."""
        if "memory" in group.folders:
            return group.memory_kills()
        return capacity.memory_kills(self._own_cgroups)

    def _cpu_sampler(
        self, process: BwrapProcess, watch: Watch, group: cgroups.Cgroups
    ) -> Callable[[], cpu_use.CpuUse]:
        stage, renicer = watch.stage, cpu_use.Renicer()

        @functools.cache  # a short stage never asks
        def cpus() -> int:
            cores = os.sched_getaffinity(0)
            return capacity.cpus(self._own_cgroups, len(cores & stage.cpus or cores))

        def sample() -> cpu_use.CpuUse:
            use = cpu_use.sample(process.first_pid, cpus())
            if "cpu" not in group.folders:
                renicer.even_out(use)
            if self._free_processes() < _LEAST_FREE_PROCESSES:
                watch.shortages.note(Void.PROCESSES)
            return use

        return sample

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
