"""Changing options without an upload.

A version never changes, so the change is a new version on the same zip. It is rolled out, watched
and rolled back as any other is.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from callboard.common.errors import Conflict, Invalid, NotFound
from callboard.common.ids import random_id
from callboard.common.messages import Outcome
from callboard.common.text import quoted
from callboard.formats.models import package
from callboard.models.desired_state import DEFAULT_WATCH_SECONDS, DesiredState
from callboard.models.records import Model, Version
from callboard.models.registry import options, versions
from callboard.models.registry.options import Difference
from callboard.models.rollout import deploys
from callboard.models.rollout.finalize import change
from callboard.protocol.model_specs import ModelOptions, ModelSpec
from callboard.store import Store

CHANGEABLE = ("threads", "max_batch", "memory_bytes", "gpus")


@dataclass
class Configured:
    model: Model
    version: int  # the one that has the options now
    previous_version: int  # the same, if nothing changed
    changes: list[Difference] = field(default_factory=list)


def configure(
    store: Store,
    model_id: str,
    given: ModelOptions,
    *,
    version: int | None = None,
    env: Mapping[str, str],
    unset_env: Collection[str],
    now: datetime,
) -> Outcome[Configured]:
    """Of `version`, the deployed one, or else the newest. What is not named stays as it is."""
    if not (given or env or unset_env):
        raise Invalid("name an option or a variable to change")
    made: list[Configured] = []

    def edit(model: Model) -> None:
        source = model.version(version) if version else current_version(model)
        if not source.file:
            raise Conflict(f"version {source.number} of model {quoted(model.name)} has no files")
        if unknown := sorted(set(unset_env) - source.env.keys()):
            raise NotFound(f"version {source.number} has no variable {quoted(unknown[0])}")
        kept = {name: value for name, value in source.env.items() if name not in unset_env}
        spec = package.with_options(source.spec, given)
        changed = on_same_files(source, spec, {**kept, **env}, now)
        if changes := options.differences(source, changed):
            add_beside(model, source, changed, now)
            _roll_out(model, changed, now)
        made[:] = [Configured(model, changed.number or source.number, source.number, changes)]

    messages = change(store, model_id, edit, now=now).messages
    return Outcome(made[0], messages)


def on_same_files(
    source: Version, spec: ModelSpec, env: Mapping[str, str], now: datetime
) -> Version:
    """A version that is not yet any model's."""
    version = Version(random_id(), 0, now, source.file, files_of=source.uploaded_as)
    versions.describe(version, spec, env)
    return version


def add_beside(model: Model, source: Version, version: Version, now: datetime) -> None:
    versions.append_to(model, version)
    changes = "; ".join(map(str, options.differences(source, version)))
    model.note(
        "configure", f"the files of version {source.number}, with {changes}", now, version.number
    )


def current_version(model: Model) -> Version:
    return model.version(model.wanted.version) if model.wanted else model.versions[-1]


def _roll_out(model: Model, version: Version, now: datetime) -> None:
    """In the same places and at the same pace. A canary stays one."""
    if was := model.wanted:
        wanted = DesiredState(version.number, was.placement, was.pace, was.timeout, was.rollback)
        canary = was.canary.percent if was.canary else None
        watch = was.watch.seconds if was.watch else DEFAULT_WATCH_SECONDS
        deploys.begin_rollout(model, wanted, canary=canary, watch=watch, now=now)
