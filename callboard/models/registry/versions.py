"""Adding and removing versions.

`add` takes the whole file in one call and leaves nothing if it fails. Where the file comes later,
`announce` makes a version that is awaited, and `complete` or `abandon` ends the wait.
"""

import time
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from functools import partial

from pymongo.errors import DuplicateKeyError

from callboard.common import limits
from callboard.common.documents import pack
from callboard.common.errors import CallboardError, Conflict, NotFound, TooLarge
from callboard.common.ids import random_id
from callboard.common.messages import Outcome
from callboard.common.text import checked_name, quoted
from callboard.formats.models import package, variables
from callboard.models import catalog
from callboard.models.records import Extra, Model, Version
from callboard.models.rollout.finalize import change
from callboard.models.rollout.reconcile import reconcile
from callboard.protocol.file_refs import FileRef
from callboard.protocol.model_specs import ModelOptions, ModelSpec
from callboard.store import Store, files

UPLOAD_TIME = timedelta(hours=1)

Inspect = Callable[[str, ModelOptions], ModelSpec]  # `inspect_file`, wherever it runs


def add(
    store: Store,
    name: str,
    chunks: Iterable[bytes],
    options: ModelOptions,
    *,
    env: Mapping[str, str] | None = None,
    sha256: str | None = None,
    inspect: Inspect | None = None,
    now: datetime,
) -> Outcome[Model]:
    """Store a zip as the model's next version, which is the last of those returned."""
    checked_name("model", name)
    env = variables.checked(env or {})
    version = Version(random_id(), 0, now)
    try:
        _fill(store, version, chunks, options, sha256, now, inspect, env)
        return _append(store, name, version, None, now)
    except CallboardError:  # after any other error the version may have been stored
        files.remove_owned(store, files.version_owner(version.id))
        raise


def announce(
    store: Store, name: str, *, extra: Extra | None = None, now: datetime
) -> Outcome[Model]:
    """Add a version whose file is to come within `UPLOAD_TIME`. It can be deployed at once."""
    version = Version(random_id(), 0, now, expires_at=now + UPLOAD_TIME)
    return _append(store, checked_name("model", name), version, extra, now)


def complete(
    store: Store,
    model_id: str,
    number: int,
    chunks: Iterable[bytes],
    options: ModelOptions,
    *,
    sha256: str | None = None,
    now: datetime,
) -> Outcome[Model]:
    """Give an announced version its zip. Of several calls, the first to finish counts."""
    awaited = catalog.by_id(store, model_id).version(number)
    filled = Version(awaited.id, number, awaited.created_at)

    def edit(model: Model) -> None:
        version = model.version(number)
        if version.error:
            raise Conflict(f"version {number} of {quoted(model.name)} failed: {version.error}")
        if not version.file:
            model.versions[model.versions.index(version)] = filled
            model.note("add", "its files arrived", now, number)
            if model.wanted and model.wanted.version == number:
                model.note_progress(now)

    try:
        started = time.monotonic()
        _fill(store, filled, chunks, options, sha256, now)
        # A waiting deploy's deadlines count from the end of a long download, not from its start.
        now += timedelta(seconds=int(time.monotonic() - started))
        outcome = change(store, model_id, edit, now=now)
    except CallboardError:
        _discard_file(store, filled)
        raise
    if outcome.value.version(number).file != filled.file:
        _discard_file(store, filled)
    return outcome


def abandon(
    store: Store, model_id: str, number: int, reason: str, *, now: datetime
) -> Outcome[Model]:
    """Stop waiting for an announced version. A deploy that waits for it fails with `reason`."""

    def edit(model: Model) -> None:
        if (version := model.version(number)).expires_at:
            model.give_up_on(version, reason, now)

    return change(store, model_id, edit, now=now)


def remove(store: Store, model_id: str, number: int, *, now: datetime) -> Outcome[Model]:
    """Delete one version that is not in use. Its number is not given out again."""
    upload = catalog.by_id(store, model_id).version(number).uploaded_as

    def edit(model: Model) -> None:
        version, what = model.version(number), f"version {number} of model {quoted(model.name)}"
        is_wanted = model.wanted and number in (model.wanted.version, model.wanted.main_version)
        if is_wanted or any(replica.version == number for replica in model.replicas):
            raise Conflict(f"{what} is in use; deploy another version or undeploy first")
        if len(model.versions) == 1:
            raise Conflict(f"{what} is its only one; delete the model instead")
        model.versions.remove(version)
        model.deployed_versions = [other for other in model.deployed_versions if other != number]
        if model.wanted and model.wanted.watch and model.wanted.watch.fallback == number:
            model.wanted.watch = None
        model.note("delete", "as asked", now, number)

    outcome = change(store, model_id, edit, now=now)
    if all(version.uploaded_as != upload for version in outcome.value.versions):
        files.remove_owned(store, files.version_owner(upload))
    return outcome


def inspect_file(store: Store, file_id: str, options: ModelOptions) -> ModelSpec:
    with files.open_file(store, file_id) as archive:
        return package.inspect(archive, options)


def _fill(
    store: Store,
    version: Version,
    chunks: Iterable[bytes],
    options: ModelOptions,
    sha256: str | None,
    now: datetime,
    inspect: Inspect | None = None,
    env: Mapping[str, str] | None = None,
) -> None:
    owner = files.version_owner(version.id)
    version.file = files.put(
        store, owner, chunks, max_bytes=limits.MODEL_BYTES, sha256=sha256, now=now
    )
    spec = (inspect or partial(inspect_file, store))(version.file["id"], options)
    describe(version, spec, env or {})


def describe(version: Version, spec: ModelSpec, env: Mapping[str, str]) -> None:
    """Give a new version its spec and its variables."""
    env, spec = variables.checked(env), spec.copy()
    spec.pop("env", None)
    if env:
        spec["env"] = list(env)
    version.packed_env = pack(env)
    version.packed_spec = pack(spec, "the model's description", limits.MODEL_SPEC_BYTES)
    version.memory_bytes, version.gpus = spec["memory_bytes"], spec.get("gpus", 0)


def _discard_file(store: Store, version: Version) -> None:
    if version.file:
        files.remove(store, version.file["id"])


def append_to(model: Model, version: Version) -> None:
    """Give the version its number."""
    if len(model.versions) >= limits.MODEL_VERSIONS:
        raise TooLarge(
            f"model {quoted(model.name)} has {limits.MODEL_VERSIONS} versions, which is the limit; "
            "delete old ones first"
        )
    model.last_number = version.number = model.last_number + 1
    model.versions.append(version)


def _stored(file: FileRef) -> str:
    """The hash tells the files apart even after their version is deleted."""
    return f"stored {limits.spell_bytes(file['size'])}, whose SHA-256 begins {file['sha256'][:12]}"


def _append(
    store: Store, name: str, version: Version, extra: Extra | None, now: datetime
) -> Outcome[Model]:
    def edit(model: Model) -> None:
        append_to(model, version)
        model.extra |= extra or {}
        cause = _stored(version.file) if version.file else "its files are to come"
        model.note("add", cause, now, version.number)

    while True:  # until neither another's create nor a delete comes between
        try:
            return change(store, catalog.named(store, name).id, edit, now=now)
        except NotFound:
            model = Model(random_id(), name, now)
        edit(model)
        reconcile(model, {}, now)
        try:
            store.models.insert_one(model.to_doc() | {"history": model.events})
        except DuplicateKeyError:
            if "registration" in model.extra:  # its name is random, so that is what is taken
                raise
            continue
        return Outcome(model, [])
