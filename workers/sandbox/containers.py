"""The runner for every image but "host": a container for each stage, over the Docker API."""

import contextlib
import dataclasses
import functools
import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any

from callboard.protocol.stages import Stage
from workers.sandbox import capacity, daemon, trees
from workers.sandbox.container_faults import Diagnosis
from workers.sandbox.container_view import ContainerView
from workers.sandbox.daemon import Daemon, in_background
from workers.sandbox.endings import Ending, GraderFault, HostFault, StageResult
from workers.sandbox.output import OnOutput
from workers.sandbox.usage import Sample
from workers.sandbox.watch import TICK_SECONDS, Watch, usable_cpus
from workers.sandbox.workspace import Workspace

OWNER_LABEL = "callboard.worker"
_WORKSPACE_LABEL = "callboard.workspace"
_END_WITHIN_SECONDS = 60
_MEASURE_EVERY_SECONDS = 1.0  # the daemon walks the container's files each time
_STREAMS = {1: "stdout", 2: "stderr"}
# What daemons and runtimes say of a stage that would start on no host.
_CANNOT_START = (
    "exec: ",
    "executable file",
    "no command",
    "chdir",
    "workdir",
    "unable to find user",
    "unable to find group",
    "memory limit too low",
    "argument list too long",
)
_log = logging.getLogger(__name__)


class DockerRunner:
    def __init__(self, tag: str) -> None:
        self.daemon = Daemon()
        self._tag = tag

    def limits(self) -> dict[str, str]:
        """Raises `HostFault` if the daemon does not answer."""
        api = self.daemon.api
        with daemon.faults():
            api.ping()
            info = self.daemon.info
        for folder in self._own_disk():
            with contextlib.suppress(OSError):
                if capacity.disk_is_low(folder):
                    raise HostFault(f"the daemon's disk, with {folder}, is full")
        flags = {"memory": "MemoryLimit", "processes": "PidsLimit", "cpuset_cpus": "CPUSet"}
        kernel = {name: "kernel" if info.get(flag) else "advisory" for name, flag in flags.items()}
        return {"timeout": "watched", "disk": "watched", **kernel}

    def clean_up(self, in_use: Callable[[str], bool]) -> None:
        api = self.daemon.api
        with daemon.faults():
            for found in api.containers(all=True, filters={"label": f"{OWNER_LABEL}={self._tag}"}):
                if not in_use(found["Labels"][_WORKSPACE_LABEL]):
                    self._remove(found["Id"])

    def run(self, stage: Stage, workspace: Workspace, watch: Watch, emit: OnOutput) -> StageResult:
        try:
            with self.container(stage, workspace, watch) as (container, image):
                workspace.last_image = image["Id"]
                result = self.run_container(container, watch, emit)
        finally:
            self._open_to_worker(workspace, watch)
        return dataclasses.replace(result, image_digest=daemon.digest(image))

    def take_back_files(self, workspace: Workspace, watch: Watch) -> None:
        """Before a `host` stage, which an ordinary worker runs as itself."""
        if not workspace.last_image or os.geteuid() == 0:
            return
        if any(map(trees.holds_others_files, workspace.writable_folders)):
            owner = "0:0" if self.daemon.uses("rootless") else f"{os.geteuid()}:{os.getegid()}"
            self._as_root(("chown", "-hR", owner), workspace, watch)
        workspace.last_image = None

    @contextlib.contextmanager
    def container(
        self, stage: Stage, workspace: Workspace, watch: Watch, user: str | None = None
    ) -> Iterator[tuple[str, daemon.Image]]:
        """A new container's id, and its image. It is removed on leaving."""
        api = self.daemon.api
        with daemon.faults():
            image = self.daemon.image(stage.image, watch.stop)
            with _blaming_the_stage():
                container = api.create_container(
                    image["Id"],  # a tag could move between the digest and the run
                    entrypoint=list(stage.entrypoint) or None,
                    environment=stage.variables,
                    hostname=stage.hostname,
                    working_dir=workspace.working_directory,
                    user=user,
                    labels={OWNER_LABEL: self._tag, _WORKSPACE_LABEL: workspace.id},
                    host_config=self.host_config(stage, workspace),
                    use_config_proxy=False,  # the worker's proxy may hold its password
                )["Id"]
            try:
                yield container, image
            finally:
                self._remove(container)

    def run_container(self, container: str, watch: Watch, emit: OnOutput) -> StageResult:
        diagnosis = Diagnosis(self.daemon, container, watch)
        for folder in self._own_disk():
            watch.add_disk(folder)
        with self._started(container) as attached:
            printing = in_background(lambda: _pass_on(attached, diagnosis.listening(emit)))
            view = ContainerView(self.daemon, container, watch.stage)
            exiting = in_background(lambda: self.daemon.wait(container))
            ending = None
            sample = functools.partial(self._sample, container)
            with watch.running(sample, view.sample_cpu, _MEASURE_EVERY_SECONDS):
                while not ending:
                    exited = wait([exiting], TICK_SECONDS).done
                    ending = Ending.EXITED if exited else watch.reason_to_kill()
            was_killed = ending is not Ending.EXITED and self._kill(container)
            both: list[Future[Any]] = [exiting, printing]
            if wait(both, _END_WITHIN_SECONDS).not_done:
                raise HostFault(f"the container did not end in {_END_WITHIN_SECONDS} s")
            code = exiting.result()
        if code < 0:
            raise HostFault("the Docker daemon lost the container")
        # A busy daemon is slow to tell of an exit, and that is not the stage's time.
        if ending is Ending.EXITED or (ending is Ending.TIMED_OUT and not was_killed):
            ending = diagnosis.ending(code, view)
        written = self._written_bytes(container)
        return StageResult(
            ending, code, watch.seconds, watch.peak_memory_bytes, hidden_disk_bytes=written
        )

    @contextlib.contextmanager
    def _started(self, container: str) -> Iterator[Any]:
        """Attached before the start, so that the daemon needn't keep a log for a flood to fill."""
        with contextlib.ExitStack() as stack:
            with _blaming_the_stage():
                attached = self.daemon.api.attach_socket(container)
                # The socket stays open until the SDK's response is closed too.
                stack.enter_context(getattr(attached, "_response", attached))
                self.daemon.api.start(container)
            yield attached

    def host_config(self, stage: Stage, workspace: Workspace) -> Any:
        from docker.types import LogConfig

        return self.daemon.api.create_host_config(
            **self._mounts(workspace),
            network_mode=None if stage.networking else "none",
            privileged=stage.privileged,
            ipc_mode="private",
            mem_limit=stage.memory_bytes,
            memswap_limit=stage.memory_bytes,
            oom_score_adj=1000,  # on a machine short of memory, a job is killed before the worker
            pids_limit=stage.processes,
            cpuset_cpus=usable_cpus(stage, set(range(self.daemon.info["NCPU"]))) or None,
            log_config=LogConfig(type="none"),
        )

    def _sample(self, container: str) -> Sample:
        api = self.daemon.api
        memory = {}
        with contextlib.suppress(OSError):  # a daemon without cgroups has no figures
            memory = api.stats(container, stream=False, one_shot=True).get("memory_stats", {})
        return Sample(self._written_bytes(container), memory.get("usage"))

    def _written_bytes(self, container: str) -> int:
        listed = self.daemon.api.containers(all=True, size=True, filters={"id": container})
        return sum(found.get("SizeRw") or 0 for found in listed)

    def _own_disk(self) -> list[Path]:
        """Where the daemon keeps containers' own files, if that is on this machine."""
        folder = self.daemon.info.get("DockerRootDir")
        return [Path(folder)] if folder and self.daemon.is_local else []

    def _mounts(self, workspace: Workspace) -> dict[str, list[Any]]:
        from docker.types import Mount

        if self.daemon.uses("selinux"):
            # Only this older form can relabel. `z`, since stages and jobs share these folders.
            modes = {True: "rw,z", False: "ro,z"}
            return {
                "binds": [f"{it.source}:{it.at}:{modes[it.writable]}" for it in workspace.binds]
            }
        return {
            "mounts": [
                Mount(str(bind.at), str(bind.source), type="bind", read_only=not bind.writable)
                for bind in workspace.binds
            ]
        }

    def _open_to_worker(self, workspace: Workspace, watch: Watch) -> None:
        """Only the container's root can let an ordinary worker read and remove what it left."""
        if os.geteuid() != 0 and any(map(trees.shuts_us_out, workspace.writable_folders)):
            try:
                self._as_root(("chmod", "-R", "a+rwX"), workspace, watch)
            except (HostFault, GraderFault) as error:
                _log.warning("can't take back the files that a container wrote: %s", error)

    def _as_root(self, command: tuple[str, ...], workspace: Workspace, watch: Watch) -> None:
        """Runs the command on the job's folders, in the image that last wrote to them."""
        if not workspace.last_image:
            return
        folders = [str(bind.at) for bind in workspace.binds if bind.writable]
        stage = Stage(workspace.last_image, entrypoint=(*command, *folders))
        with self.container(stage, workspace, watch, user="0") as (container, _):
            self.daemon.api.start(container)
            self.daemon.wait(container, timeout=_END_WITHIN_SECONDS)

    def _kill(self, container: str) -> bool:
        from docker.errors import APIError

        with contextlib.suppress(APIError):  # it has just ended by itself
            self.daemon.api.kill(container)
            return True
        return False

    def _remove(self, container: str) -> None:
        from docker.errors import NotFound

        try:
            with daemon.faults(), contextlib.suppress(NotFound):
                self._kill(container)  # podman's own `force` waits ten seconds first
                self.daemon.api.remove_container(container, v=True, force=True)
        except HostFault as error:
            _log.warning("container %s is left until the daemon is back: %s", container[:12], error)


def _pass_on(attached: Any, emit: OnOutput) -> None:
    from docker.utils.socket import frames_iter

    for stream, chunk in frames_iter(attached, tty=False):
        emit(_STREAMS.get(stream, "stderr"), chunk)


@contextlib.contextmanager
def _blaming_the_stage() -> Iterator[None]:
    from docker.errors import APIError

    try:
        yield
    except APIError as error:
        if any(words in str(error.explanation).lower() for words in _CANNOT_START):
            raise GraderFault(f"can't start: {daemon.reason(error)}") from None
        raise
