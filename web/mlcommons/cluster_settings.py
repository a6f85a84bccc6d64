"""`/_cluster/settings`, with which ML Commons' tutorials begin. Callboard has none of them."""

from collections.abc import Iterator

from flask import Response, jsonify
from marshmallow import Schema, fields

from callboard.common.documents import Json
from callboard.common.text import listed
from web.mlcommons.base import Blueprint, body

PREFIX = "/_cluster"

blueprint = Blueprint("cluster_settings", prefix=PREFIX)

_MOST_NAME_LENGTH = 200


class _SettingsSchema(Schema):
    persistent = fields.Dict(load_default=dict)
    transient = fields.Dict(load_default=dict)


@blueprint.on("GET", "/settings")
def show() -> Response:
    return jsonify(persistent={}, transient={})


@blueprint.on("PUT", "/settings")
def update() -> Response:
    """OpenSearch answers with the settings that it applied, and its clients print a `Warning`."""
    ignored = sorted({name for part in body(_SettingsSchema()).values() for name in _names(part)})
    response = jsonify(acknowledged=True, persistent={}, transient={}, ignored=ignored)
    if ignored:
        names = listed(ignored).encode("ascii", "replace").decode().replace('"', "'")
        response.headers["Warning"] = f'299 Callboard "these settings are ignored: {names}"'
    return response


def _names(settings: Json, prefix: str = "") -> Iterator[str]:
    """Nested or dotted, a setting has one name."""
    for key, value in settings.items():
        name = f"{prefix}{key}"[:_MOST_NAME_LENGTH]
        yield from _names(value, f"{name}.") if isinstance(value, dict) else [name]
