"""Each registration makes a new model, but clients resend one whose reply was lost.

So a model holds a digest of the registration that made it, which no other model can hold. A
client that has used the model had the reply, and asks again because it wants another: the model
then lets the digest go.
"""

import json
import re
import secrets
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta

from pymongo.errors import DuplicateKeyError

from callboard.common import limits
from callboard.common.documents import Json, pack, unpack
from callboard.common.errors import Conflict, NotFound
from callboard.common.ids import digest
from callboard.common.messages import Message, Outcome
from callboard.common.text import quoted
from callboard.formats.models import package
from callboard.models import catalog
from callboard.models.desired_state import DesiredState
from callboard.models.records import Extra, Model, ModelState, Version
from callboard.models.registry import groups, transfers
from callboard.models.registry.transfers import Origin
from callboard.models.rollout import deploys
from callboard.models.rollout.finalize import change
from callboard.store import Store

RESEND_TIME = timedelta(minutes=1)


@dataclass(frozen=True)
class Registration:
    origin: Origin
    options: Json  # as the caller gave them, unchecked
    notes: Json  # kept only to be shown
    group: str | None = None
    deploys: bool = False


class Resent(Conflict):
    """An equal registration has just made `model`."""

    def __init__(self, model: Model) -> None:
        super().__init__(f"this registration has already made model {quoted(model.name)}")
        self.model = model


def new_name(given: str) -> str:
    """One that no model has had, and by which people can still tell which: `tas-b-3fa9c1d2e4b5`."""
    words = re.findall(r"[A-Za-z0-9]+", given.rpartition("/")[2][:60])
    return "-".join([*words, secrets.token_hex(6)])


def register(store: Store, name: str, asked: Registration, *, now: datetime) -> Outcome[Model]:
    """Make a model that awaits its zip. Raises `Resent`."""
    if asked.group:
        groups.get(store, asked.group)
    fingerprint = digest(json.dumps(asdict(asked), sort_keys=True))
    extra: Extra = {
        "ml_commons": pack(asked.notes, "the model's metadata", limits.MODEL_NOTES_BYTES),
        "group": asked.group,
        "registration": fingerprint,
    }
    options = package.checked_options(asked.options)
    messages: list[Message] = []
    while True:  # until no equal registration comes between the read and the insert
        for model in catalog.matching(store, {"extra.registration": fingerprint}):
            if _is_as_registered(model, asked, now):
                # The first call may not have got this far: it is still running, or it died.
                transfers.begin(store, model, asked.origin, options, now=now)
                raise Resent(model)
            messages += _let_go(store, model, now)
        with suppress(DuplicateKeyError):
            made = transfers.expect(store, name, asked.origin, options, extra=extra, now=now)
            return Outcome(made.value, messages + made.messages)


def deploy_once(store: Store, model_id: str, *, now: datetime) -> Outcome[Model]:
    """The deploy that a registration asks for, however often that was sent."""

    def edit(model: Model) -> None:
        if not model.generation and not model.versions[0].error:
            deploys.set_desired(model, DesiredState(model.versions[0].number), now)
            model.note("deploy", "asked for by its registration", now)

    return change(store, model_id, edit, now=now)


def put_chunk(
    store: Store, model: Model, number: int, data: Iterable[bytes], *, now: datetime
) -> list[Message]:
    if "total_chunks" not in notes_of(model):
        raise Conflict(f"model {quoted(model.name)} was not registered for an upload in chunks")
    messages = _let_go(store, model, now)
    return messages + transfers.put_chunk(store, model, _registered(model), number, data, now=now)


def await_assembly(store: Store, model: Model) -> None:
    transfers.await_assembly(store, model, _registered(model))


def _registered(model: Model) -> Version:
    """Later versions are added over `/api/v2`, perhaps while this one's chunks still come."""
    return model.version(1)


def amend(
    store: Store, model_id: str, notes: Json, group: str | None, *, now: datetime
) -> Outcome[Model]:
    """Change some of the model's notes, and its group if one is named."""
    membership: Extra = {"group": groups.get(store, group)["_id"]} if group else {}

    def edit(model: Model) -> None:
        model.extra |= {"ml_commons": pack(notes_of(model) | notes), **membership}
        _drop_digest(model)

    return change(store, model_id, edit, now=now)


def notes_of(model: Model) -> Json:
    """Empty for a model that was added in another way."""
    notes: Json = unpack(model.extra.get("ml_commons", "{}"))
    return notes


def _is_as_registered(model: Model, asked: Registration, now: datetime) -> bool:
    return (
        now - model.created_at < RESEND_TIME
        and model.generation <= asked.deploys
        and model.state not in (ModelState.UNDEPLOYED, ModelState.DEPLOY_FAILED)
    )


def _let_go(store: Store, model: Model, now: datetime) -> list[Message]:
    if "registration" in model.extra:
        with suppress(NotFound):
            return change(store, model.id, _drop_digest, now=now).messages
    return []


def _drop_digest(model: Model) -> None:
    model.extra.pop("registration", None)
