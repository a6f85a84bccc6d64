"""The TOML file of `model apply`: a table `[models.NAME]` for each model."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from marshmallow import INCLUDE, Schema, fields

from callboard.common import limits, schemas
from callboard.common.decoding import decode
from callboard.common.documents import Json
from callboard.common.errors import CallboardError, Invalid, TooLarge
from callboard.common.text import checked_name, quoted
from callboard.formats.models import hub, package, variables
from callboard.protocol.model_specs import ModelOptions

_OPTIONS = set(package.OptionsSchema().fields)
_PLACEMENT = {"replicas", "workers", "labels"}
_AUTOSCALING = {"min_replicas", "max_replicas", "requests_per_replica", "scale_down_after"}
_ROLLOUT = {
    *("max_unavailable", "max_surge", "timeout", "rollback"),
    *("canary", "watch", "second_opinions"),
}


@dataclass(frozen=True)
class Entry:
    name: str
    source: str
    options: ModelOptions
    env: dict[str, str] = field(repr=False)
    deploy: Json | None  # as the API takes it, which checks its values
    trust_remote_code: bool = False


class _FileSchema(Schema):
    models = fields.Dict(values=fields.Dict(), required=True)


class _EntrySchema(Schema):
    class Meta:
        unknown = INCLUDE

    source = fields.String(required=True)
    deployed = schemas.Flag(load_default=True)
    trust_remote_code = schemas.Flag(load_default=False)
    memory = fields.String()
    env = fields.Dict(load_default=dict)
    env_from = fields.List(fields.String(), load_default=list)


def read(path: Path) -> list[Entry]:
    """A `source` is named from the file's own folder."""
    what = quoted(str(path))
    try:
        with path.open("rb") as file:
            data = file.read(limits.MODELS_FILE_BYTES + 1)
    except OSError as error:
        raise Invalid(f"can't read {what}: {error.strerror}") from None
    if len(data) > limits.MODELS_FILE_BYTES:
        raise TooLarge(f"{what} is over {limits.spell_bytes(limits.MODELS_FILE_BYTES)}")
    text, where = decode(data, what), what
    try:
        entries = []
        for name, table in schemas.load(_FileSchema(), tomllib.loads(text))["models"].items():
            where = f"{what}, model {quoted(name)}"
            entries.append(_entry(checked_name("model", name), table, path.parent))
    except (ValueError, RecursionError) as error:
        raise Invalid(f"{what} is not valid TOML: {error}") from None
    except CallboardError as error:
        raise type(error)(f"{where}: {error}") from None
    return entries


def _entry(name: str, table: Json, folder: Path) -> Entry:
    entry, given = _EntrySchema(), schemas.load(_EntrySchema(), table)
    if unknown := set(given).difference(entry.fields, _OPTIONS, _PLACEMENT, _AUTOSCALING, _ROLLOUT):
        raise Invalid(f"there is no setting {quoted(min(unknown))}")
    if "memory" in given:
        given["memory_bytes"] = package.parse_memory(given["memory"])
    env = {key: _as_text(value) for key, value in given["env"].items()}
    env |= {key: variables.inherited(key) for key in given["env_from"]}
    source = given["source"]
    return Entry(
        name,
        source if source.startswith(hub.PREFIX) else str(folder / Path(source).expanduser()),
        package.checked_options(_only(_OPTIONS, given)),
        variables.checked(env),
        _deploy(given) if given["deployed"] else None,
        given["trust_remote_code"],
    )


def _as_text(value: object) -> object:
    """People write `DEBUG = true` and `PORT = 8080`."""
    return str(value).lower() if isinstance(value, int | float) else value


def _deploy(given: Json) -> Json:
    deploy, placement = _only(_ROLLOUT, given), _only(_PLACEMENT, given)
    if isinstance(share := deploy.get("canary"), str) and share.removesuffix("%").isdecimal():
        deploy["canary"] = int(share.removesuffix("%"))
    if isinstance(labels := placement.get("labels"), dict):
        placement["labels"] = {key: _as_text(value) for key, value in labels.items()}
    if autoscaling := _only(_AUTOSCALING, given):
        placement["autoscaling"] = autoscaling
    return {**deploy, "placement": placement}


def _only(keys: set[str], given: Json) -> Json:
    return {key: value for key, value in given.items() if key in keys}
