import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

from callboard.client import model_applying, model_logs
from callboard.client.model_applying import Applied
from callboard.client.model_logs import LogPiece
from callboard.client.transport import UPLOAD_SECONDS, Transport, encode, path
from callboard.client.waiting import poll
from callboard.common.documents import Json
from callboard.common.errors import Conflict, DeployFailed
from callboard.common.text import checked_name, quoted
from callboard.formats.models import variables


class Version(TypedDict):
    version: int
    created_at: str
    runtime: str | None
    sha256: str | None
    size: int | None
    memory_bytes: int
    error: str | None
    spec: Json
    rejected: str | None  # why its last rollout was halted or rolled back
    mostly_failed: bool


class Difference(TypedDict):
    option: str
    before: str  # in words, and never a variable's value
    after: str


class AddedVersion(Version):
    name: str
    previous_version: int | None
    changes: list[Difference]  # of its options, since that version


class Replica(TypedDict):
    id: str
    worker: str
    version: int
    state: str
    since: str
    reason: str | None
    sick: bool


class Autoscaling(TypedDict):
    min_replicas: int
    max_replicas: int
    requests_per_replica: int
    scale_down_after: float


class Placement(TypedDict):
    replicas: int | None  # None is one on each worker
    workers: list[str]
    labels: dict[str, str]
    excluded: list[str]
    autoscaling: Autoscaling | None  # `replicas` is then the present count


class Canary(TypedDict):
    percent: int
    stable: int


class Watch(TypedDict):
    fallback: int
    ends_at: str | None


class VersionTraffic(TypedDict):
    version: int
    requests: int
    errors: int
    latency: dict[str, float] | None  # `p50`, `p99` and others, in seconds


class Traffic(TypedDict):
    since: str | None
    requests: int
    errors: int
    outcomes: dict[str, int]
    rescued: int
    latency: dict[str, float] | None
    versions: list[VersionTraffic]


class Stranded(TypedDict):
    model: str
    reason: str
    goes_down: bool


class Failure(TypedDict):
    worker: str
    version: int
    fault: str
    reason: str
    at: str
    count: int


class ModelEvent(TypedDict):
    at: str
    event: str
    version: int | None
    generation: int
    cause: str


class Model(TypedDict):
    id: str
    name: str
    state: str
    reason: str | None
    error: str | None
    version: int
    generation: int
    placement: Placement | None
    canary: Canary | None
    watch: Watch | None
    second_opinions: bool
    target: int
    ready: int
    replicas: list[Replica]
    failures: list[Failure]
    versions: list[Version]
    deadline: str | None
    created_at: str


class Configured(TypedDict):
    version: int
    previous_version: int  # the same, if nothing changed
    changes: list[Difference]
    model: Model


class Undeployed(TypedDict):
    name: str
    state: str
    workers: dict[str, str]


class Prediction(TypedDict):
    version: int
    worker: str
    output: Any
    truncated: NotRequired[list[int]]  # from a text model: which texts were cut, counted from 0


class Models:
    """All but `predict` need the operator's token."""

    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def add(
        self,
        name: str,
        source: str | os.PathLike[str],
        *,
        env: Mapping[str, str] | None = None,
        trust_remote_code: bool = False,
        **options: Any,
    ) -> AddedVersion:
        """Store the next version from a file, folder, zip or `hf:OWNER/REPO`.

        `options` are those of `callboard model add`, such as `pooling="cls"`. The values in
        `env` are never shown again.
        """
        from callboard.formats.models import package  # only this call needs the archive libraries

        checked_name("model", name)
        secrets = {variables.HEADER: encode(variables.checked(env)).decode()} if env else {}
        packing = package.pack(os.fspath(source), options, trust_remote_code=trust_remote_code)
        with packing as packed, packed.open("rb") as body:
            query = {**options, "sha256": hashlib.file_digest(body, "sha256").hexdigest()}
            headers = {"Content-Type": "application/zip", "Content-Length": str(body.tell())}
            added = self._http.call(
                "POST",
                path("models", name, "versions"),
                query=query,
                body=body,
                headers=headers | secrets,
                timeout=UPLOAD_SECONDS,
            )
        return cast(AddedVersion, added)

    def configure(
        self,
        name: str,
        *,
        version: int | None = None,
        threads: int | None = None,
        max_batch: int | None = None,
        memory_bytes: int | None = None,
        gpus: int | None = None,
        env: Mapping[str, str] | None = None,
        unset_env: Sequence[str] = (),
    ) -> Configured:
        """Add a version with these changes on the same files, and roll it out if it is deployed."""
        options = _given(threads=threads, max_batch=max_batch, memory_bytes=memory_bytes, gpus=gpus)
        body = {**options, **_given(version=version), "env": dict(env or {})}
        body["unset_env"] = [*unset_env]
        return cast(Configured, self._post(name, "configure", body, repeatable=False))

    def apply(self, file: str | os.PathLike[str], *, dry_run: bool = False) -> Sequence[Applied]:
        """Make the models that a TOML file names match it. `wait` sees each deploy through."""
        return model_applying.apply(self._http, self.add, Path(file), dry_run)

    def logs(
        self,
        name: str,
        *,
        version: int | None = None,
        worker: str | None = None,
        replica: str | None = None,
        tail: int | None = None,
        follow: bool = False,
    ) -> Iterator[LogPiece]:
        """What its replicas printed, oldest first. With `follow`, it never ends."""
        selection = {"version": version, "worker": worker, "replica": replica}
        return model_logs.read(self._http, path("models", name, "logs"), selection, tail, follow)

    def get(self, name: str) -> Model:
        return cast(Model, self._http.call("GET", path("models", name)))

    def history(self, name: str) -> Iterator[ModelEvent]:
        return self._http.pages(path("models", name, "history"))

    def traffic(self, name: str) -> Traffic:
        """Counts and latencies of its requests, in all and by version."""
        return cast(Traffic, self._http.call("GET", path("models", name, "traffic")))

    def stranded_by(self, worker_id: str) -> Iterator[Stranded]:
        """The models whose replicas would have nowhere to go if this worker were drained."""
        return self._http.pages(path("workers", worker_id, "stranded-models"))

    def deploy(
        self,
        name: str,
        *,
        version: int | None = None,
        replicas: int | None = None,
        workers: Sequence[str] = (),
        labels: Mapping[str, str] | None = None,
        every_worker: bool = False,
        max_unavailable: int | str | None = None,
        max_surge: int | str | None = None,
        timeout: float | None = None,
        rollback: bool = True,
        canary: int | None = None,
        watch: float | None = None,
        second_opinions: bool | None = None,
        min_replicas: int | None = None,
        max_replicas: int | None = None,
        requests_per_replica: int | None = None,
        scale_down_after: float | None = None,
    ) -> Model:
        """Start a deploy; `wait` sees it through.

        A deployed model keeps its placement unless `replicas`, `workers`, `labels`,
        `every_worker` or `max_replicas` gives a new one. `canary` is a percentage.
        """
        autoscaling = _given(
            min_replicas=min_replicas,
            max_replicas=max_replicas,
            requests_per_replica=requests_per_replica,
            scale_down_after=scale_down_after,
        )
        placement = {"replicas": replicas, "workers": [*workers], "labels": dict(labels or {})}
        is_placed = every_worker or replicas is not None or workers or labels or autoscaling
        body = _given(
            version=version,
            placement=placement | _given(autoscaling=autoscaling or None) if is_placed else None,
            max_unavailable=max_unavailable,
            max_surge=max_surge,
            timeout=timeout,
            rollback=rollback,
            canary=canary,
            watch=watch,
            second_opinions=second_opinions,
        )
        return cast(Model, self._post(name, "deploy", body, repeatable=True))

    def promote(
        self, name: str, *, version: int | None = None, generation: int | None = None
    ) -> Model:
        """Roll the canary's version out to every replica. The options are as in `rollback`."""
        body = _given(version=version, generation=generation)
        return cast(Model, self._post(name, "promote", body, repeatable=version is not None))

    def scale(self, name: str, replicas: int) -> Model:
        return cast(Model, self._post(name, "scale", {"replicas": replicas}, repeatable=True))

    def rollback(
        self, name: str, *, version: int | None = None, generation: int | None = None
    ) -> Model:
        """End a canary, or deploy the last other good version.

        Raises `Conflict` if that is not `version`, or the model is no longer at `generation`.
        With `version`, a repeat does nothing.
        """
        body = _given(version=version, generation=generation)
        return cast(Model, self._post(name, "rollback", body, repeatable=version is not None))

    def wait(
        self,
        name: str,
        *,
        version: int | None = None,
        timeout: float | None = None,
        on_progress: Callable[[Model], None] | None = None,
    ) -> Model:
        """The model once it is `DEPLOYED`. Raises `DeployFailed` if its deploy ends otherwise.

        With `version`, a deploy of another version that takes over raises `Conflict`.
        """
        model = poll(
            lambda: self.get(name),
            lambda model: model["state"] != "DEPLOYING",
            f"the deploy of model {quoted(name)}",
            timeout,
            on_progress,
        )
        return _succeeded(model, version)

    def predict(
        self,
        name: str,
        payload: Any,
        *,
        version: int | None = None,
        timeout: float | None = None,
        kind: str | None = None,
        prompt_name: str | None = None,
        truncate: bool | None = None,
    ) -> Prediction:
        """The model's answer to its JSON input. The deadline is 30 seconds by default.

        For a text model, `kind` (`query` or `passage`) or `prompt_name` picks a prefix, and
        `truncate=False` refuses a text that is over its limit.
        """
        if options := _given(kind=kind, prompt_name=prompt_name, truncate=truncate):
            payload = (payload if isinstance(payload, dict) else {"texts": payload}) | options
        answer = self._http.call(
            "POST",
            path("models", name, "predict"),
            body=encode(payload),
            headers={"Content-Type": "application/json"},
            query={"version": version, "timeout": timeout},
            timeout=(timeout or 30) + 5,  # so that the server's own refusal arrives first
        )
        return cast(Prediction, answer)

    def undeploy(
        self, name: str, *, workers: Sequence[str] = (), generation: int | None = None
    ) -> Undeployed:
        """From every worker, or from those named. Works from any state, or only at `generation`."""
        body = _given(workers=[*workers], generation=generation)
        return cast(Undeployed, self._post(name, "undeploy", body, repeatable=True))

    def delete(self, name: str, *, force: bool = False) -> None:
        """One that is in use is refused, unless `force` undeploys it first."""
        self._http.call("DELETE", path("models", name), query={"force": force})

    def delete_version(self, name: str, version: int) -> None:
        self._http.call("DELETE", path("models", name, "versions", version))

    def list(self) -> Iterator[Model]:
        return self._http.pages("/models")

    def _post(self, name: str, action: str, body: object, *, repeatable: bool) -> Any:
        return self._http.call("POST", path("models", name, action), body, repeatable=repeatable)


def _given(**values: object) -> Json:
    return {key: value for key, value in values.items() if value is not None}


def _succeeded(model: Model, version: int | None) -> Model:
    name = f"model {quoted(model['name'])}"
    what = f"{name} is {model['state']}"
    if model["error"] and model["error"] != model["reason"]:
        unwell = "" if model["state"] == "DEPLOYED" else f", and is {model['state']}"
        raise DeployFailed(
            f"{model['error']}; {name} was rolled back to version {model['version']}{unwell}"
        )
    if model["state"] != "DEPLOYED":
        raise DeployFailed(f"{what}: {model['reason']}" if model["reason"] else what)
    if version not in (None, model["version"]):
        raise Conflict(f"another deploy took over: {what} at version {model['version']}")
    return model
