"""`/api/v1`: Broadway's protocol, with its envelopes, status codes and strings."""

from flask import Flask

from web.v1 import graders, queue, runs, sockets, streams
from web.v1.base import IdConverter

_BLUEPRINTS = [
    runs.blueprint,
    queue.blueprint,
    streams.blueprint,
    graders.blueprint,
    sockets.blueprint,
]


def register(app: Flask) -> None:
    app.url_map.converters["id"] = IdConverter
    for blueprint in _BLUEPRINTS:
        app.register_blueprint(blueprint)
