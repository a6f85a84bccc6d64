"""Named groups of models. They only label: every model is the operator's."""

from contextlib import suppress
from datetime import datetime

from pymongo.errors import DuplicateKeyError

from callboard.common.errors import Conflict, NotFound
from callboard.common.ids import random_id
from callboard.common.text import quoted
from callboard.store import Store
from callboard.store.records.models import GroupLabel, ModelGroup


def create(store: Store, name: str, description: str | None, *, now: datetime) -> str:
    """The id of the group with this name, which is made unless it is there."""
    while (group := store.model_groups.find_one({"name": name})) is None:
        new = ModelGroup(
            _id=random_id(), name=name, description=description, created_at=now, updated_at=now
        )
        with suppress(DuplicateKeyError):
            store.model_groups.insert_one(new)
    return group["_id"]


def get(store: Store, group_id: str) -> ModelGroup:
    group = store.model_groups.find_one({"_id": group_id})
    if group is None:
        raise NotFound(f"there is no model group {quoted(group_id)}")
    return group


def listing(store: Store) -> list[ModelGroup]:
    return list(store.model_groups.find().sort("created_at"))


def update(store: Store, group_id: str, changes: GroupLabel, *, now: datetime) -> None:
    get(store, group_id)
    try:
        store.model_groups.update_one({"_id": group_id}, {"$set": {**changes, "updated_at": now}})
    except DuplicateKeyError:
        raise Conflict(f"another model group is named {quoted(changes['name'])}") from None


def delete(store: Store, group_id: str) -> None:
    name = get(store, group_id)["name"]
    if member := store.models.find_one({"extra.group": group_id}, ["name"]):
        raise Conflict(f"model group {quoted(name)} still holds model {quoted(member['name'])}")
    store.model_groups.delete_one({"_id": group_id})
