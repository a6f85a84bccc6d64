"""Liveness and readiness, for probes. Neither needs a token."""

from collections.abc import Callable

import pymongo
from flask import Blueprint, Response, g, jsonify
from pymongo.errors import PyMongoError
from redis import RedisError

from callboard.common.errors import Unavailable
from web.context import services
from web.errors import with_retry_advice

blueprint = Blueprint("health", __name__)

_PING_SECONDS = 2


@blueprint.get("/healthz")
def liveness() -> Response:
    return jsonify(alive=True)


@blueprint.get("/readyz")
def readiness() -> Response:
    pings: dict[str, Callable[[], object]] = {
        "mongodb": _ping_mongodb,
        "redis": lambda: services().dispatcher.redis.ping(),
    }
    servers = {}
    for name, ping in pings.items():
        try:
            ping()
            servers[name] = "up"
        except (PyMongoError, RedisError):
            servers[name] = "down"
    ready = "down" not in servers.values()
    response = jsonify(ready=ready, **servers)
    if not ready:
        response.status_code = Unavailable.status
    return with_retry_advice(response)


def redis_answers() -> bool:
    """Asked once for a request, since a frozen Redis takes a time-out to tell."""
    if "redis_answers" not in g:
        try:
            g.redis_answers = services().dispatcher.redis.ping()
        except RedisError:
            g.redis_answers = False
    return bool(g.redis_answers)


def _ping_mongodb() -> None:
    with pymongo.timeout(_PING_SECONDS):
        services().store.db.command("ping")
