from collections import Counter, defaultdict

from flask import Blueprint
from marshmallow import Schema, fields
from redis import RedisError
from werkzeug.wrappers import Response

from callboard.formats.models import describing
from callboard.models import catalog, logs
from callboard.models.records import Model
from callboard.models.registry import configuring
from callboard.models.rollout import deploys, undeploys
from callboard.models.rollout.confirming import Confirmed
from callboard.predictions import stats, traffic
from callboard.protocol.scopes import Scope
from callboard.store.records.models import ModelEvent
from web.audit import recorded
from web.auth import caller
from web.context import now, sent, services, store
from web.dashboard import pages

blueprint = Blueprint("models", __name__, url_prefix="/models")

_LOG_LINES = 200


class _Confirmed(Schema):
    generation = fields.Integer()
    version = fields.Integer()


class _Line(ModelEvent):
    number: int  # its place in the history


@blueprint.before_request
def _operator_only() -> None:
    caller().require(Scope.OPERATOR)


@blueprint.get("")
def listing() -> str:
    page = catalog.listing(store(), pages.cursor())
    return pages.render(
        "models.html", models=page.items, after=page.next, counts=_counts(page.items)
    )


@blueprint.get("/<name>")
def show(name: str) -> str:
    model = catalog.named(store(), name)
    replicas = sorted(model.replicas, key=lambda r: (r.worker, r.version, r.id))
    by_version: dict[int, Counter[str]] = defaultdict(Counter)
    for replica in model.replicas:
        by_version[replica.version][replica.state] += 1
    return pages.render(
        "model.html",
        model=model,
        traffic=_traffic(model),
        by_version=by_version,
        current=configuring.current_version(model),
        text_settings=describing.settings(configuring.current_version(model).spec),
        log=logs.tail(store(), model, logs.Selection(replica=pages.text("replica")), _LOG_LINES),
        earlier=deploys.rollback_version(model),
        replicas=pages.page_of(replicas, "replicas"),
        versions=pages.page_of(model.versions[::-1], "versions"),
        history=pages.page_of(_latest_first(name), "history"),
    )


@blueprint.post("/<name>/promote")
@recorded("model.promote")
def promote(name: str) -> Response:
    sent(deploys.promote(store(), catalog.named(store(), name).id, _confirmed(), now=now()))
    return pages.see(".show", name=name)


@blueprint.post("/<name>/rollback")
@recorded("model.rollback")
def roll_back(name: str) -> Response:
    sent(deploys.roll_back(store(), catalog.named(store(), name).id, _confirmed(), now=now()))
    return pages.see(".show", name=name)


@blueprint.post("/<name>/undeploy")
@recorded("model.undeploy")
def undeploy(name: str) -> Response:
    model_id = catalog.named(store(), name).id
    sent(undeploys.undeploy(store(), model_id, generation=_confirmed().generation, now=now()))
    return pages.see(".show", name=name)


def _confirmed() -> Confirmed:
    return Confirmed(**pages.form(_Confirmed))


def _latest_first(name: str) -> list[_Line]:
    lines = enumerate(catalog.history(store(), name))
    return [_Line(**line, number=number) for number, line in lines][::-1]


def _counts(models: list[Model]) -> dict[str, stats.Stats]:
    """Empty while Redis is down: the records are worth showing without it."""
    try:
        return stats.read(services().dispatcher.redis, [model.id for model in models])
    except RedisError:
        return {}


def _traffic(model: Model) -> traffic.Traffic | None:
    try:
        return traffic.of(services().dispatcher.redis, model)
    except RedisError:
        return None
