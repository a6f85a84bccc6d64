"""Whose fault it is when a container ends by itself."""

import re
import signal

from callboard.common.documents import Json
from callboard.common.text import quoted
from callboard.protocol.room import Void
from workers.sandbox import capacity
from workers.sandbox.container_view import ContainerView
from workers.sandbox.daemon import Daemon
from workers.sandbox.endings import Ending, GraderFault, HostFault, Voided, one_line
from workers.sandbox.output import OnOutput
from workers.sandbox.watch import Watch

_KILLED, _TERMINATED = 128 + signal.SIGKILL, 128 + signal.SIGTERM
_COMPLAINT_BYTES = 1024
# The runtime reports a failed `exec` as if it were the container's own output, and exits.
_EXEC_FAILED = re.compile(
    rb"(standard_init_linux\S* )?(\{\"msg\":\")?exec [^\n]*: "
    rb"(no such file or directory|exec format error)[^\n]*\s*",
    re.IGNORECASE,
)
_ENV_FAILED = re.compile(
    rb"\S*env: [^\n]*(\r|\\r)[^\n]*No such file or directory\s*(\S*env: .*\s*)?"
)


class Diagnosis:
    """Make it before the container starts, and pass its output through `listening`."""

    def __init__(self, daemon: Daemon, container: str, watch: Watch) -> None:
        self._daemon = daemon
        self._container = container
        self._watch = watch
        self._kills_before = capacity.memory_kills({})
        self._first_output = b""

    def listening(self, emit: OnOutput) -> OnOutput:
        def keep(stream: str, chunk: bytes) -> None:
            self._first_output += chunk[: _COMPLAINT_BYTES - len(self._first_output)]
            emit(stream, chunk)

        return keep

    def ending(self, code: int, view: ContainerView) -> Ending:
        """Raises if the exit code is not the stage's own doing."""
        found = self._daemon.api.inspect_container(self._container)
        # Whatever the code: a stage may answer SIGTERM by exiting 0.
        if self._daemon.has_stopped(self._container):
            raise HostFault("the Docker daemon stopped the container, or was told to")
        is_told = bool(found["State"].get("OOMKilled"))
        may_be_starved = is_told or self._kernel_may_have_killed()
        if may_be_starved and view.machine_ran_short:
            self._watch.shortages.note(Void.MEMORY)
        elif is_told and not view.was_seen and self._watch.account.doubts_kills:
            # Docker says the same whichever limit was met: the container's or the machine's.
            raise Voided(Void.KILLED, "the container was killed for memory, perhaps the machine's")
        elif is_told or (may_be_starved and code == _KILLED and view.reached_its_limit):
            return Ending.OUT_OF_MEMORY
        elif code in (_KILLED, _TERMINATED) and self._watch.account.doubts_kills:
            raise Voided(Void.KILLED, "the container was killed, perhaps from outside")
        elif may_be_starved and code == _KILLED:
            return Ending.OUT_OF_MEMORY
        elif code:
            self._check_it_started(found)
        return Ending.EXITED

    def _kernel_may_have_killed(self) -> bool:
        """podman never tells of that, and Docker misses it if systemd removes the cgroup first.

        The kernel's count includes neighbours, so alone it proves nothing.
        """
        if self._daemon.is_local:
            return capacity.memory_kills({}) > self._kills_before
        return self._daemon.is_podman

    def _check_it_started(self, found: Json) -> None:
        said, entrypoint = self._first_output, quoted(found["Path"])
        if _ENV_FAILED.fullmatch(said):
            raise GraderFault(f"the entrypoint {entrypoint} has Windows line ends")
        if not _EXEC_FAILED.fullmatch(said):
            return
        if b"format error" not in said.lower():
            raise GraderFault(
                f"the entrypoint {entrypoint} has Windows line ends, or its interpreter is missing"
            )
        # Docker only warns of such an image, since the machine may be able to emulate it.
        theirs = self._daemon.api.inspect_image(found["Image"]).get("Architecture")
        if theirs != (ours := self._daemon.version["Arch"]):
            raise HostFault(f"the image is for {theirs}, which this {ours} machine can't run")
        raise GraderFault(f"can't start: {one_line(said.decode(errors='replace'))}")
