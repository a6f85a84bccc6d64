from contextlib import nullcontext
from typing import Any

from marshmallow import Schema, fields, post_load
from marshmallow.validate import Range

from callboard.common.documents import Json
from callboard.common.schemas import Flag, Text, about
from callboard.formats.models import package, variables
from callboard.models import catalog
from callboard.models.desired_state import Placement
from callboard.models.registry import applying, configuring
from callboard.protocol.scopes import Scope
from web.audit import recorded, recording
from web.auth import needs
from web.context import now, sent, store
from web.v2.base import Blueprint
from web.v2.model_schemas import DeploySchema, DifferenceSchema, ModelSchema
from web.v2.models import inspect_apart

blueprint = Blueprint("model-options", "Changing a model with no upload.")


class _Variables(fields.Raw):
    def __init__(self) -> None:
        shape = {"type": "object", "additionalProperties": {"type": "string"}}
        super().__init__(load_default=dict, metadata=shape | about("Never shown again."))

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> dict[str, str]:
        return variables.checked(value)


class ConfigureSchema(package.OptionsSchema):
    class Meta:
        fields = (*configuring.CHANGEABLE, "version", "env", "unset_env")

    version = fields.Integer(
        strict=True,
        validate=Range(min=1),
        metadata=about("The one to start from. Default: the deployed one, or else the newest."),
    )
    env = _Variables()
    unset_env = fields.List(Text(), load_default=list, metadata=about("Variables to remove."))


class ConfiguredSchema(Schema):
    version = fields.Integer(required=True, metadata=about("The one that has the options now."))
    previous_version = fields.Integer(
        required=True, metadata=about("The same, if nothing changed.")
    )
    changes = fields.List(fields.Nested(DifferenceSchema), required=True)
    model = fields.Nested(ModelSchema, required=True)


class AppliedDeploySchema(DeploySchema):
    """What is left out is the default, and not what the last deploy had."""

    class Meta:
        exclude = ("version",)

    second_opinions = Flag(load_default=True)

    @post_load
    def _place(self, given: Json, **_: Any) -> Json:
        return {**given, "placement": given["placement"] or Placement()}


class ApplySchema(Schema):
    sha256 = Text(required=True, metadata=about("Of its zip."))
    options = fields.Nested(package.OptionsSchema, load_default=dict)
    env = _Variables()
    deploy = fields.Nested(
        AppliedDeploySchema, required=True, allow_none=True, metadata=about("Null: not deployed.")
    )
    dry_run = Flag(load_default=False)


class AppliedSchema(Schema):
    name = fields.String(required=True)
    version = fields.Integer(required=True, metadata=about("The one that matches, or would."))
    changes = fields.List(
        fields.String(), required=True, metadata=about("What was done, or would be.")
    )
    needs_upload = fields.Boolean(
        required=True, metadata=about("Nothing was done: add it, and apply again.")
    )


@blueprint.route("/models/<name>/configure", methods=["POST"])
@needs(Scope.OPERATOR)
@blueprint.arguments(ConfigureSchema)
@blueprint.response(200, ConfiguredSchema)
@recorded("model.configure")
def configure_model(body: Any, name: str) -> configuring.Configured:
    """Make a version with other options on the same files, and roll it out if it is deployed."""
    model_id = catalog.named(store(), name).id
    rest = {key: body.pop(key, None) for key in ("version", "env", "unset_env")}
    return sent(configuring.configure(store(), model_id, body, **rest, now=now()))


@blueprint.route("/models/<name>/apply", methods=["POST"])
@needs(Scope.OPERATOR)
@blueprint.arguments(ApplySchema)
@blueprint.response(200, AppliedSchema)
def apply_model(body: Json, name: str) -> applying.Applied:
    """Make the model match a description. Repeating it changes nothing."""
    dry_run = body.pop("dry_run")
    asked = applying.Description(**body)
    with nullcontext() if dry_run else recording("model.apply", name):
        return sent(
            applying.apply(store(), name, asked, inspect=inspect_apart, dry_run=dry_run, now=now())
        )
