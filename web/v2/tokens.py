from marshmallow import Schema, fields
from marshmallow.validate import Length

from callboard.access import audit, issued
from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.errors import Invalid
from callboard.common.schemas import Text, about
from callboard.courses import student_tokens
from callboard.protocol.scopes import Scope
from callboard.store.paging import Page
from callboard.store.records.access import AuditEntry, Token
from web.audit import recorded, recording
from web.auth import caller, needs, viewer
from web.context import now, store
from web.v2.base import Blueprint, PageQuery, Word, page_of

blueprint = Blueprint("tokens", "Tokens, and the record of what was done with them.")


class CreatedToken(Token):
    token: str


class NewTokenSchema(Schema):
    scope = Word(Scope, required=True)
    course = Text(load_default=None, metadata=about("For admin, query, submit and student."))
    student = Text(max_length=limits.NAME_LENGTH, metadata=about("For student: whose work."))
    name = Text(
        load_default=None,
        max_length=limits.NAME_LENGTH,
        metadata={"description": "Whose it is, as the audit record will say."},
    )
    models = fields.List(
        Text(),
        validate=Length(1, limits.TOKEN_MODELS),
        metadata={"description": "The only ones that a predict token may call. Default: any."},
    )
    rate = Text(metadata={"description": "For predict: such as `20/s`, `600/min` or `5000/h`."})


class TokenSchema(Schema):
    id = fields.String(attribute="_id", required=True)
    name = fields.String(required=True)
    scope = Word(Scope, required=True)
    course = fields.String(required=True, allow_none=True)
    student = fields.Method("_student", required=True, allow_none=True, metadata={"type": "string"})
    created_at = fields.DateTime(required=True)
    models = fields.List(fields.String(), dump_default=None, allow_none=True, required=True)
    rate = fields.String(dump_default=None, allow_none=True, required=True)

    def _student(self, token: Token) -> str | None:
        return token["person"].partition("/")[2] if "person" in token else None


class CreatedTokenSchema(TokenSchema):
    token = fields.String(required=True, metadata={"description": "Shown only this once."})


class TokenQuery(PageQuery):
    course = Text()


class AuditEntrySchema(Schema):
    at = fields.DateTime(required=True)
    who = fields.String(
        required=True, metadata={"description": "A token's name, or a person's id."}
    )
    token = fields.String(required=True, allow_none=True, metadata={"description": "Its id."})
    person = fields.String(
        dump_default=None, required=True, allow_none=True, metadata=about("Or else `COURSE/ID`.")
    )
    action = fields.String(required=True)
    target = fields.String(required=True)


class AuditQuery(PageQuery):
    target = Text()


@blueprint.before_request
def _identify() -> None:
    """Which scope is needed depends on the body, but a stranger's is not read."""
    caller()


@blueprint.route("/tokens", methods=["POST"])
@blueprint.arguments(NewTokenSchema)
@blueprint.response(201, CreatedTokenSchema)
def create_token(body: Json) -> CreatedToken:
    """Create a token. A course's admin may create that course's."""
    with recording("token.create", "/".join(filter(None, [body["course"], body["scope"]]))):
        token, secret = _create(body)
    return {**token, "token": secret}


def _create(body: Json) -> tuple[Token, str]:
    if "student" not in body:
        return issued.create(store(), caller(), **body, now=now())
    if body.pop("scope") is not Scope.STUDENT or not body["course"]:
        raise Invalid("a token for a student needs the scope 'student' and a course")
    if body.keys() & {"models", "rate"}:
        raise Invalid("only a token with the scope 'predict' is limited to models or to a rate")
    return student_tokens.create(store(), caller(), **body, now=now())


@blueprint.route("/tokens")
@blueprint.arguments(TokenQuery, location="query")
@blueprint.response(200, page_of(TokenSchema))
def list_tokens(query: Json) -> Page[Token]:
    """List tokens, without their secrets. The two that are settings are not among them."""
    return issued.listing(store(), viewer(Scope.ADMIN, query.get("course")), query["cursor"])


@blueprint.route("/tokens/<token_id>", methods=["DELETE"])
@blueprint.response(204)
@recorded("token.revoke")
def revoke_token(token_id: str) -> None:
    """Revoke a token."""
    issued.revoke(store(), caller(), token_id, viewer(Scope.ADMIN))


@blueprint.route("/audit")
@needs(Scope.OPERATOR)
@blueprint.arguments(AuditQuery, location="query")
@blueprint.response(200, page_of(AuditEntrySchema))
def list_audit(query: Json) -> Page[AuditEntry]:
    """List who drained, cancelled, regraded, deployed or deleted what, newest first."""
    return audit.listing(store(), **query)
