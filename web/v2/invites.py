from marshmallow import Schema, fields
from marshmallow.validate import Length, Range

from callboard.access import audit, invites, machines
from callboard.access.tokens import Caller
from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.ids import new_token
from callboard.common.schemas import Number, Text
from callboard.protocol import abilities
from callboard.protocol.scopes import Scope
from callboard.store.paging import Page
from callboard.store.records.access import Invite
from web import joining
from web.audit import recorded, recording
from web.auth import needs
from web.context import now, store
from web.v2.base import Blueprint, PageQuery, page_of, takes_up_to

blueprint = Blueprint("invites", "How a machine joins the fleet with a code.")


class CreatedInvite(Invite):
    line: str


class NewInviteSchema(Schema):
    labels = abilities.labels_field(metadata={"description": "Given to each machine that joins."})
    uses = fields.Integer(strict=True, validate=Range(1, limits.INVITE_USES))
    expires_in = Number(
        validate=Range(1, limits.INVITE_SECONDS), metadata={"description": "Seconds."}
    )


class InviteSchema(Schema):
    id = fields.String(attribute="_id", required=True)
    labels = fields.Function(
        lambda invite: abilities.to_labels(invite["labels"]),
        required=True,
        metadata={"type": "object", "additionalProperties": {"type": "string"}},
    )
    uses_left = fields.Integer(required=True)
    created_at = fields.DateTime(required=True)
    expires_at = fields.DateTime(required=True)


class CreatedInviteSchema(InviteSchema):
    line = fields.String(
        required=True, metadata={"description": "The command that joins. Shown only this once."}
    )


class AuthoritySchema(Schema):
    pem = fields.String(required=True, allow_none=True)


class EnrolmentSchema(Schema):
    code = Text(required=True, metadata={"description": "The join code, up to its dot."})
    credential = fields.String(
        required=True,
        validate=Length(32, limits.NAME_LENGTH),
        metadata={"description": "A random secret, which the machine then uses as its token."},
    )


@blueprint.route("/invites", methods=["POST"])
@needs(Scope.OPERATOR)
@blueprint.arguments(NewInviteSchema)
@blueprint.response(201, CreatedInviteSchema)
def create_invite(body: Json) -> CreatedInvite:
    """Make a line that joins a machine to the fleet. By default it works once, within a day."""
    secret = new_token()
    line = invites.join_line(store().settings, joining.required_public_url(), secret)
    with recording("invite.create", invites.id_of(secret)):
        return {**invites.create(store(), secret, **body, now=now()), "line": line}


@blueprint.route("/invites")
@needs(Scope.OPERATOR)
@blueprint.arguments(PageQuery, location="query")
@blueprint.response(200, page_of(InviteSchema))
def list_invites(query: Json) -> Page[Invite]:
    """List the invitations that can still be used, without their codes."""
    return invites.listing(store(), query["cursor"], now=now())


@blueprint.route("/invites/<invite_id>", methods=["DELETE"])
@needs(Scope.OPERATOR)
@blueprint.response(204)
@recorded("invite.revoke")
def revoke_invite(invite_id: str) -> None:
    """Revoke an invitation. The machines that joined with it stay."""
    invites.revoke(store(), invite_id, now=now())


@blueprint.route("/authority")
@blueprint.doc(security=[])
@blueprint.response(200, AuthoritySchema)
def get_authority() -> dict[str, str | None]:
    """The private authority's certificate. A join code holds the SHA-256 of this text."""
    return {"pem": invites.authority(store().settings)}


@blueprint.route("/workers/<worker_id>/enrol", methods=["POST"])
@blueprint.doc(security=[])
@takes_up_to(limits.ENROLMENT_BODY_BYTES)
@blueprint.arguments(EnrolmentSchema)
@blueprint.response(204)
def enrol(body: Json, worker_id: str) -> None:
    """Trade a join code for a credential that is good for this id alone."""
    if machines.is_enrolled(store(), worker_id, body["credential"]):
        return  # the first reply was lost
    invite = invites.usable(store(), body["code"], now=now())
    holder = Caller(f"invitation {invite['_id']}", frozenset())
    with audit.recording(store(), holder, "worker.enrol", worker_id, now=now()):
        machines.enrol(store(), worker_id, invite, body["credential"], now=now())


@blueprint.route("/workers/<worker_id>/remove", methods=["POST"])
@needs(Scope.OPERATOR)
@blueprint.response(204)
@recorded("worker.remove")
def remove_worker(worker_id: str) -> None:
    """Revoke a machine's credential at once. Its work moves, and its row and history stay."""
    joining.remove(worker_id)
