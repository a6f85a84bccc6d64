from collections import Counter, defaultdict
from typing import NamedTuple

from flask import Blueprint
from redis import RedisError
from werkzeug.wrappers import Response

from callboard.models import catalog
from callboard.models.records import Model
from callboard.models.rollout import deploys, undeploys
from callboard.predictions import stats
from callboard.protocol.scopes import Scope
from callboard.store.records.models import ModelEvent
from web.audit import recorded
from web.auth import caller
from web.context import now, sent, services, store
from web.dashboard import pages

blueprint = Blueprint("models", __name__, url_prefix="/models")


class _Line(ModelEvent):
    number: int  # its place in the history


class _Traffic(NamedTuple):
    counts: stats.Stats
    latency: dict[str, float] | None  # of the latest requests


@blueprint.before_request
def _operator_only() -> None:
    caller().require(Scope.OPERATOR)


@blueprint.get("")
def listing() -> str:
    page = catalog.listing(store(), pages.cursor())
    return pages.render(
        "models.html", models=page.items, after=page.next, traffic=_traffic(page.items)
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
        traffic=_traffic([model]).get(model.id),
        by_version=by_version,
        earlier=deploys.rollback_version(model),
        replicas=pages.page_of(replicas, "replicas"),
        versions=pages.page_of(model.versions[::-1], "versions"),
        history=pages.page_of(_latest_first(name), "history"),
    )


@blueprint.post("/<name>/rollback")
@recorded("model.rollback")
def roll_back(name: str) -> Response:
    sent(deploys.roll_back(store(), catalog.named(store(), name).id, now=now()))
    return pages.see(".show", name=name)


@blueprint.post("/<name>/undeploy")
@recorded("model.undeploy")
def undeploy(name: str) -> Response:
    sent(undeploys.undeploy(store(), catalog.named(store(), name).id, now=now()))
    return pages.see(".show", name=name)


def _latest_first(name: str) -> list[_Line]:
    lines = enumerate(catalog.history(store(), name))
    return [_Line(**line, number=number) for number, line in lines][::-1]


def _traffic(models: list[Model]) -> dict[str, _Traffic]:
    """Empty while Redis is down: the records are worth showing without it."""
    try:
        found = stats.read(services().dispatcher.redis, [model.id for model in models])
    except RedisError:
        return {}
    return {
        model_id: _Traffic(c, stats.summary([s.seconds for s in c.recent]) if c.recent else None)
        for model_id, c in found.items()
    }
