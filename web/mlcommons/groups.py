"""Model groups. Their access modes and roles are passed over: all of them are the operator's."""

from flask import Response, jsonify
from marshmallow import EXCLUDE, Schema
from marshmallow.validate import Length

from callboard.common import limits, schemas
from callboard.models.registry import groups
from web.audit import recorded, recording
from web.context import now, store
from web.mlcommons.base import Blueprint, body, json_body, written
from web.mlcommons.documents import GROUP_INDEX, group_document
from web.mlcommons.search import search

blueprint = Blueprint("groups")


class _GroupSchema(Schema):
    class Meta:
        unknown = EXCLUDE

    name = schemas.Text(required=True, max_length=limits.NAME_LENGTH, validate=Length(min=1))
    description = schemas.Text(max_length=10 * limits.TEXT_LENGTH, allow_none=True)


@blueprint.on("POST", "/model_groups/_register")
def register() -> Response:
    given = body(_GroupSchema())
    with recording("model_group.add", given["name"]):
        group_id = groups.create(store(), given["name"], given.get("description"), now=now())
    return jsonify(model_group_id=group_id, status="CREATED")


@blueprint.on("GET", "/model_groups/<group_id>")
def show(group_id: str) -> Response:
    return jsonify(group_document(groups.get(store(), group_id)))


@blueprint.on("GET POST", "/model_groups/_search")
def search_groups() -> Response:
    found = {group["_id"]: group_document(group) for group in groups.listing(store())}
    return search(GROUP_INDEX, found, json_body())


@blueprint.on("PUT", "/model_groups/<group_id>")
@recorded("model_group.update")
def update(group_id: str) -> Response:
    groups.update(store(), group_id, body(_GroupSchema(partial=True)), now=now())
    return jsonify(status="Updated")


@blueprint.on("DELETE", "/model_groups/<group_id>")
@recorded("model_group.delete")
def delete(group_id: str) -> Response:
    groups.delete(store(), group_id)
    return written(GROUP_INDEX, group_id, "deleted")
