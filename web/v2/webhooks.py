from marshmallow import Schema, fields
from marshmallow.validate import Length

from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.schemas import Text
from callboard.protocol.scopes import Scope
from callboard.protocol.webhook_states import DeliveryState, Event
from callboard.store.paging import Page
from callboard.store.records.webhooks import Delivery, Webhook
from callboard.webhooks import deliveries, hooks
from web.audit import recorded
from web.auth import needs, viewer
from web.context import now, store
from web.v2.base import Blueprint, Packed, PageQuery, Word, page_of

blueprint = Blueprint("webhooks", "Signed calls to a course's servers when jobs and runs finish.")


class NewWebhookSchema(Schema):
    url = Text(required=True, max_length=limits.WEBHOOK_URL_LENGTH)
    events = fields.List(Word(Event), load_default=list(Event), validate=Length(min=1))


class WebhookSchema(Schema):
    id = fields.String(attribute="_id", required=True)
    course = fields.String(required=True)
    url = fields.String(required=True)
    events = fields.List(Word(Event), required=True)
    created_at = fields.DateTime(required=True)


class AddedWebhookSchema(WebhookSchema):
    secret = fields.String(required=True, metadata={"description": "Shown only this once."})


class DeliverySchema(Schema):
    id = fields.String(attribute="_id", required=True)
    event = Word(Event, required=True)
    subject = fields.String(required=True, metadata={"description": "The job's or run's id."})
    state = Word(DeliveryState, required=True)
    tries = fields.Integer(required=True)
    error = fields.String(required=True, allow_none=True)
    created_at = fields.DateTime(required=True)
    next_try_at = fields.DateTime(attribute="due_at", required=True, allow_none=True)
    body = Packed(required=True, metadata={"type": "object"})


class WebhookQuery(PageQuery):
    course = Text()


class DeliveryQuery(PageQuery):
    state = Word(DeliveryState)


@blueprint.route("/courses/<course>/webhooks", methods=["POST"])
@needs(Scope.ADMIN)
@blueprint.arguments(NewWebhookSchema)
@blueprint.response(201, AddedWebhookSchema)
@recorded("webhook.add")
def add_webhook(body: Json, course: str) -> Webhook:
    """Add a webhook, at an address that the operator allows."""
    return hooks.add(store(), course, body["url"], body["events"], now=now())


@blueprint.route("/webhooks")
@blueprint.arguments(WebhookQuery, location="query")
@blueprint.response(200, page_of(WebhookSchema))
def list_webhooks(query: Json) -> Page[Webhook]:
    """List webhooks."""
    return hooks.listing(store(), viewer(Scope.ADMIN, query.get("course")), query["cursor"])


@blueprint.route("/webhooks/<webhook_id>", methods=["DELETE"])
@blueprint.response(204)
@recorded("webhook.remove")
def remove_webhook(webhook_id: str) -> None:
    """Remove a webhook, with the events that it has not yet been sent."""
    hooks.get(store(), webhook_id, viewer(Scope.ADMIN))
    hooks.remove(store(), webhook_id)


@blueprint.route("/webhooks/<webhook_id>/deliveries")
@blueprint.arguments(DeliveryQuery, location="query")
@blueprint.response(200, page_of(DeliverySchema))
def list_deliveries(query: Json, webhook_id: str) -> Page[Delivery]:
    """List a webhook's events and how sending them went, newest first."""
    hooks.get(store(), webhook_id, viewer(Scope.ADMIN))
    return deliveries.listing(store(), webhook_id, **query)
