from marshmallow import Schema, fields
from marshmallow.validate import Length, Range

from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.schemas import Text, about
from callboard.courses import roster_links
from web.audit import recorded
from web.auth import caller, needs_instructor
from web.context import now, offload
from web.sign_in.entering import site
from web.v2.base import Blueprint
from web.v2.roster import ROSTER

blueprint = Blueprint("links", "Personal sign-in links.")


class NewLinksSchema(Schema):
    people = fields.List(
        Text(max_length=limits.NAME_LENGTH),
        validate=Length(1, limits.PAGE_ITEMS),
        metadata=about("Their old links end. Default: each student who has no link that works."),
    )
    replace = fields.Boolean(load_default=False, metadata=about("Every student gets a new one."))
    seconds = fields.Float(
        data_key="expires_in",
        load_default=limits.LINK_DEFAULT_SECONDS,
        validate=Range(1, limits.LINK_SECONDS),
        metadata=about("In seconds."),
    )


class LinkSchema(Schema):
    id = fields.String(required=True)
    name = fields.String(required=True)
    email = fields.String(required=True)
    url = fields.String(required=True, metadata=about("Shown only this once."))
    expires_at = fields.DateTime(required=True)


class LinksSchema(Schema):
    items = fields.List(fields.Nested(LinkSchema), required=True)
    kept = fields.Integer(required=True, metadata=about("Students who keep the link they have."))


@blueprint.route(f"{ROSTER}/links", methods=["POST"])
@needs_instructor
@blueprint.arguments(NewLinksSchema)
@blueprint.response(201, LinksSchema)
@recorded("roster.link")
def make_links(body: Json, course: str) -> roster_links.Made:
    """Make sign-in links."""
    maker = caller().as_maker(course)
    return offload(roster_links.make, course, site(), **body, maker=maker, now=now())
