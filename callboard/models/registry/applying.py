"""Making one model match its description. What already matches is left alone."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TypedDict

from callboard.common.errors import Conflict
from callboard.common.messages import Message, Outcome
from callboard.common.text import checked_name, quoted
from callboard.models import catalog
from callboard.models.desired_state import DesiredState, Placement, RolloutPace, RolloutPhase
from callboard.models.records import Model, Version
from callboard.models.registry import configuring, options
from callboard.models.registry.versions import Inspect
from callboard.models.rollout import deploys, undeploys
from callboard.models.rollout.finalize import change
from callboard.protocol.model_specs import ModelOptions
from callboard.store import Store


class Deploy(TypedDict):
    """The arguments of `deploys.deploy`, but for the version."""

    placement: Placement
    pace: RolloutPace
    timeout: float
    rollback: bool
    canary: int | None
    watch: float
    second_opinions: bool


@dataclass(frozen=True)
class Description:
    sha256: str  # of its zip
    options: ModelOptions
    env: dict[str, str] = field(repr=False)
    deploy: Deploy | None  # `None`: stored, and not deployed


@dataclass
class Applied:
    name: str
    version: int  # the one that matches, or would
    changes: list[str] = field(default_factory=list)  # in words
    needs_upload: bool = False  # nothing was done: add the version, and apply again


def apply(
    store: Store, name: str, asked: Description, *, inspect: Inspect, dry_run: bool, now: datetime
) -> Outcome[Applied]:
    found = catalog.matching(store, {"name": checked_name("model", name)})
    model = found[0] if found else Model("", name, now)
    if asked.deploy:
        deploys.check_workers(store, asked.deploy["placement"].workers)
    applied = Applied(name, model.last_number + 1)
    messages: list[Message] = []

    if (source := _with_files(model, asked.sha256)) is None:
        applied.needs_upload = dry_run = True
        applied.changes.append(f"upload version {applied.version}")
    else:
        assert source.file is not None
        spec = inspect(source.file["id"], asked.options)
        version = configuring.on_same_files(source, spec, asked.env, now)
        if match := _matching(model, version):
            applied.version = match.number
        else:
            if not dry_run:
                model, messages = _add(store, model, source.number, version, now)
                applied.version = (_matching(model, version) or version).number
            changes = "; ".join(map(str, options.differences(source, version)))
            applied.changes.append(
                f"add version {applied.version} on the files of version {source.number} ({changes})"
            )

    if asked.deploy is None:
        if model.wanted:
            applied.changes.append("undeploy")
            messages += [] if dry_run else undeploys.undeploy(store, model.id, now=now).messages
        return Outcome(applied, messages)
    deploy = _without_needless_canary(model, applied.version, asked.deploy)
    if words := _deploy_needed(model, applied.version, deploy):
        applied.changes.append(words)
        if not dry_run:
            done = deploys.deploy(store, model.id, version=applied.version, **deploy, now=now)
            messages += done.messages
    return Outcome(applied, messages)


def _likeliest_first(model: Model) -> list[Version]:
    wanted = model.wanted and model.wanted.version
    return sorted(model.versions, key=lambda v: (v.number == wanted, v.number), reverse=True)


def _with_files(model: Model, sha256: str) -> Version | None:
    return next((v for v in _likeliest_first(model) if v.file and v.file["sha256"] == sha256), None)


def _matching(model: Model, version: Version) -> Version | None:
    def content(of: Version) -> object:
        return of.file and of.file["sha256"], of.spec, of.env

    return next((v for v in _likeliest_first(model) if content(v) == content(version)), None)


def _add(
    store: Store, model: Model, source: int, version: Version, now: datetime
) -> Outcome[Model]:
    def edit(model: Model) -> None:
        if not _matching(model, version):  # another apply may have come first
            configuring.add_beside(model, model.version(source), version, now)

    return change(store, model.id, edit, now=now)


def _without_needless_canary(model: Model, version: int, deploy: Deploy) -> Deploy:
    """A first deploy has nothing to run beside, and a promoted canary stays promoted."""
    stable = model.wanted and model.wanted.main_version
    has_other = stable is not None and stable != version and stable == model.last_deployed
    return deploy if has_other else {**deploy, "canary": None}


def _deploy_needed(model: Model, version: int, deploy: Deploy) -> str | None:
    """In words, unless it is deployed as asked."""
    wanted = model.wanted
    if wanted and _has_settings(wanted, deploy):
        rejected = next((v.rejected for v in model.versions if v.number == version), None)
        is_halted = wanted.version == version and wanted.phase is RolloutPhase.HALTED
        if reason := rejected or (is_halted and wanted.error):
            raise Conflict(
                f"version {version} of model {quoted(model.name)} matches, but its rollout failed: "
                f"{reason}; change it, or try again with `model deploy --version {version}`"
            )
        present = wanted.version, wanted.canary and wanted.canary.percent, model.second_opinions
        if present == (version, deploy["canary"], deploy["second_opinions"]):
            return None
    share = f" as a canary of {deploy['canary']}%" if deploy["canary"] else ""
    return f"deploy version {version}{share}: {deploy['placement'].describe()}"


def _has_settings(wanted: DesiredState, deploy: Deploy) -> bool:
    placement = wanted.placement
    if placement.autoscaling:  # its count follows the load
        placement = replace(placement, replicas=None)
    present = placement, wanted.pace, wanted.timeout, wanted.rollback
    return present == (deploy["placement"], deploy["pace"], deploy["timeout"], deploy["rollback"])
