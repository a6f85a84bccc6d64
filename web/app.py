"""The Flask app: every protocol's blueprints over one set of services."""

from flask import Flask, Response, request
from flask.json.provider import DefaultJSONProvider

from callboard.common import limits
from web import (
    cohere,
    dashboard,
    errors,
    health,
    inference,
    lti,
    metrics,
    mlcommons,
    openai,
    student,
    tei,
    v1,
    v2,
)
from web.bodies import note_arrival
from web.context import Services
from web.mlcommons import base as ml
from web.mlcommons import cluster_settings
from web.v1.base import PREFIX as V1_PREFIX
from web.v1.base import envelope as v1_envelope
from web.v2.base import envelope as v2_envelope


class _OrderedJson(DefaultJSONProvider):
    sort_keys = False  # Broadway's clients take the first key of a run's jobs


def create_app(services: Services) -> Flask:
    app = Flask("callboard", static_folder=None)
    app.json = _OrderedJson(app)
    app.config["MAX_CONTENT_LENGTH"] = limits.JSON_BODY_BYTES
    app.extensions["callboard"] = services
    app.before_request(note_arrival)

    app.register_blueprint(health.blueprint)
    app.register_blueprint(metrics.blueprint)
    dashboard.register(app)
    student.register(app)
    lti.register(app)
    v1.register(app)
    v2.register(app)
    mlcommons.register(app)
    for protocol in (inference, openai, cohere, tei):
        app.register_blueprint(protocol.blueprint)
    errors.install(
        app,
        {
            f"{V1_PREFIX}/": v1_envelope,
            ml.PREFIX: ml.envelope,
            cluster_settings.PREFIX: ml.envelope,
            **dict.fromkeys(cohere.PATHS, cohere.envelope),
            f"{tei.PREFIX}/": tei.envelope,
            inference.PREFIX: inference.envelope,
            openai.PREFIX: openai.envelope,
            "/api/": v2_envelope,
            "/": _for_any_caller,
        },
    )
    return app


def _for_any_caller(refusal: errors.Refusal) -> Response:
    """Outside the APIs, a mistyped address gives a browser a page."""
    is_browser = "text/html" in request.accept_mimetypes.values()
    return dashboard.envelope(refusal) if is_browser else v2_envelope(refusal)
