"""The connection to a Docker API, and the images that it holds."""

import contextlib
import functools
import json
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from datetime import datetime
from pathlib import Path
from typing import Any, NotRequired, TypedDict, TypeVar, cast

from callboard.common.documents import Json
from callboard.common.text import quoted
from workers.sandbox.endings import GraderFault, HostFault, Stopped, one_line
from workers.sandbox.watch import TICK_SECONDS

T = TypeVar("T")

_CALL_SECONDS = 60
_PULL_SECONDS = 3600
_DEFAULT_SOCKET = Path("/var/run/docker.sock")
# Daemons and registries agree on no status code for an image that isn't there.
_NO_SUCH_IMAGE = (
    "manifest unknown",
    "name unknown",
    "not found",
    "access denied",
    "is denied",
    "unauthorized",
    "authentication required",
    "reference format",
    "must be lowercase",
    "short-name",
)
_OTHER_ARCHITECTURE = ("no matching manifest", "no image found", "no match for platform")


class ImageConfig(TypedDict, total=False):
    Entrypoint: list[str] | None
    Cmd: list[str] | None
    WorkingDir: str
    User: str


class Image(TypedDict):
    """What is used here of the daemon's description of an image."""

    Id: str
    RepoDigests: NotRequired[list[str] | None]
    Config: ImageConfig


class Daemon:
    def __init__(self) -> None:
        self._pulls: dict[str, Future[None]] = {}
        self._pulls_lock = threading.Lock()
        self.cgroups_above: dict[str, Path] = {}  # its containers, once one has been seen

    @functools.cached_property
    def api(self) -> Any:
        """The SDK's low-level client."""
        return _connect(_CALL_SECONDS)

    @functools.cached_property
    def patient_api(self) -> Any:
        """For calls that copy a whole image."""
        return _connect(_PULL_SECONDS)

    @functools.cached_property
    def info(self) -> Json:
        return dict(self.api.info())

    @functools.cached_property
    def version(self) -> Json:
        return dict(self.api.version())

    @property
    def is_podman(self) -> bool:
        return any("Podman" in part["Name"] for part in self.version.get("Components") or [])

    @property
    def is_local(self) -> bool:
        """Whether it runs on this kernel, and not in a virtual machine or elsewhere."""
        return self.info.get("KernelVersion") == os.uname().release

    def uses(self, feature: str) -> bool:
        """Such as `selinux` or `rootless`."""
        options = self.info.get("SecurityOptions") or []
        return any(f"name={feature}" in option.split(",") for option in options)

    def wait(self, container: str, timeout: float | None = None) -> int:
        """The exit code of a container that has been started."""
        if not self.is_podman:
            return int(self.api.wait(container, timeout=timeout)["StatusCode"])
        # podman 4.3 answers Docker's route by polling without a pause, which takes a whole core.
        url = f"{self.api.base_url}/v4.0.0/libpod/containers/{container}/wait"
        reply = self.api.post(url, params={"interval": "50ms"}, timeout=timeout)
        reply.raise_for_status()
        return int(reply.text)

    def has_stopped(self, container: str) -> bool:
        """Whether a container that has now ended did so at the daemon's signal, or with it."""
        wanted = {"container": [container], "event": ["kill", "stop", "die"]}
        query: Json = {"since": "1", "filters": json.dumps(wanted)}
        if self.is_podman:  # given `until`, it stops reading before it has begun
            query["stream"] = "false"
        elif self.is_local:
            query["until"] = f"{time.time():.9f}"
        else:  # a time that its own clock has yet to reach would be waited for
            its_now = datetime.fromisoformat(self.api.info()["SystemTime"])
            query["until"] = f"{its_now.timestamp():.9f}"
        url = f"{self.api.base_url}/v{self.api.api_version}/events"
        reply = self.api.get(url, params=query, timeout=_CALL_SECONDS)
        if not reply.ok:
            return False
        events = {json.loads(line)["Action"] for line in reply.content.splitlines()}
        # Docker keeps events in memory, so one that knows of no end has restarted since. Under
        # systemd that shows in no other way: the socket stays open, and a call just takes longer.
        return bool(events & {"kill", "stop"}) or not (events or self.is_podman)

    def find(self, name: str) -> Image | None:
        from docker.errors import APIError

        try:
            return cast(Image, self.api.inspect_image(name))
        except APIError as error:
            if error.is_client_error() or _means_no_such_image(error):
                return None
            raise

    def image(self, name: str, stop: threading.Event) -> Image:
        """The image's description. It is pulled only if the daemon lacks it."""
        if found := self.find(name):
            return found
        with self._pulls_lock:
            self._pulls = {key: pull for key, pull in self._pulls.items() if not pull.done()}
            if name not in self._pulls:
                self._pulls[name] = in_background(lambda: self._pull(name))
            pull = self._pulls[name]
        for _ in range(int(_PULL_SECONDS / TICK_SECONDS)):
            if wait([pull], TICK_SECONDS).done:
                pull.result()
                return cast(Image, self.api.inspect_image(name))
            if stop.is_set():
                raise Stopped
        raise HostFault(f"pulling {quoted(name)} took more than {_PULL_SECONDS} s")

    def version_of(self, name: str, wanted: str, stop: threading.Event) -> str:
        """The id of the image whose `digest` is `wanted`, wherever `name`'s tag has moved since."""
        for image in self.api.images():
            if wanted in (image["Id"], digest(image)):
                return str(image["Id"])
        repository = re.sub(r"(:[^:/@]+)?(@.*)?\Z", "", name)
        return self.image(f"{repository}@{wanted}", stop)["Id"]

    def _pull(self, name: str) -> None:
        from docker.errors import APIError, InvalidRepository

        try:
            steps = self.api.pull(name, stream=True, decode=True)
            problem = " ".join(step["error"] for step in steps if step.get("error"))
        except APIError as error:
            problem = reason(error)
        except InvalidRepository as error:
            raise GraderFault(f"there is no image {quoted(name)}: {error}") from None
        if any(words in problem.lower() for words in _OTHER_ARCHITECTURE):
            raise HostFault(f"{quoted(name)} is not built for this machine: {problem}")
        if _means_no_such_image(problem):
            raise GraderFault(f"there is no image {quoted(name)}: {problem}")
        if problem:
            raise HostFault(f"can't pull {quoted(name)}: {problem}")


def digest(image: Image) -> str:
    """What a registry knows the image by, or else its local id."""
    return (image.get("RepoDigests") or [image["Id"]])[0].rpartition("@")[2]


@contextlib.contextmanager
def faults() -> Iterator[None]:
    """Whatever else goes wrong with the daemon is this host's fault."""
    from docker.errors import DockerException
    from requests import RequestException  # type: ignore[import-untyped, unused-ignore]

    try:
        yield
    except (DockerException, RequestException) as error:
        raise HostFault(f"the Docker daemon failed: {reason(error)}") from None


def reason(error: BaseException) -> str:
    if explanation := getattr(error, "explanation", None):
        return one_line(explanation)
    while cause := error.__cause__ or error.__context__:
        error = cause
    return one_line(error)


def advice(problem: str) -> str:
    """How to mend a daemon that can't be reached."""
    if "Permission denied" in problem:
        return "add the worker's user to the group docker, which is as good as root"
    return "start Docker or podman, and set DOCKER_HOST if need be"


def in_background(call: Callable[[], T]) -> Future[T]:
    """For calls that can't be interrupted. Unlike an executor's, the thread holds up no exit."""
    future: Future[T] = Future()

    def work() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def _connect(timeout: float) -> Any:
    # A host without Docker never pays for importing the SDK.
    address = os.environ.get("DOCKER_HOST", "")
    if address.startswith("unix:///") and not os.access(address.removeprefix("unix://"), os.F_OK):
        raise HostFault(f"can't open {address}")
    # Docker Desktop and rootless Docker are found through a context.
    config = os.environ.get("DOCKER_CONFIG") or Path(os.environ.get("HOME", "/"), ".docker")
    contexts = Path(config, "contexts")
    if not (address or _DEFAULT_SOCKET.exists() or os.access(contexts, os.R_OK)):
        raise HostFault("no Docker daemon was found")
    import docker

    with faults():
        return docker.from_env(timeout=timeout).api


def _means_no_such_image(problem: object) -> bool:
    text = str(getattr(problem, "explanation", problem)).lower()
    return any(words in text for words in _NO_SUCH_IMAGE)
