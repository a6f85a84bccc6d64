"""`/api/v2`: Callboard's own API, described at `/api/v2/openapi.json`."""

import flask_smorest
from flask import Flask

from callboard import __version__
from web.v2 import (
    assignments,
    checks,
    courses,
    disputes,
    docs,
    end_of_term,
    fetches,
    files,
    grades,
    hosts,
    invites,
    jobs,
    links,
    live_logs,
    lti,
    me,
    me_fetches,
    model_logs,
    model_options,
    model_traffic,
    models,
    policies,
    predict,
    regrades,
    roster,
    runs,
    schedules,
    solutions,
    status,
    submissions,
    tokens,
    webhooks,
    workers,
)
from web.v2.base import PREFIX, ErrorSchema

_BLUEPRINTS = [
    status.blueprint,
    courses.blueprint,
    roster.blueprint,
    links.blueprint,
    tokens.blueprint,
    assignments.blueprint,
    policies.blueprint,
    runs.blueprint,
    jobs.blueprint,
    live_logs.blueprint,
    submissions.blueprint,
    me.blueprint,
    me_fetches.blueprint,
    solutions.blueprint,
    checks.blueprint,
    grades.blueprint,
    regrades.blueprint,
    disputes.blueprint,
    schedules.blueprint,
    fetches.blueprint,
    end_of_term.blueprint,
    webhooks.blueprint,
    lti.blueprint,
    workers.blueprint,
    invites.blueprint,
    hosts.blueprint,
    models.blueprint,
    model_logs.blueprint,
    model_options.blueprint,
    model_traffic.blueprint,
    files.blueprint,
    predict.blueprint,
]


class _Api(flask_smorest.Api):  # type: ignore[misc]
    ERROR_SCHEMA = ErrorSchema


def register(app: Flask) -> None:
    app.config.update(
        API_TITLE="Callboard",
        API_VERSION=__version__,
        OPENAPI_VERSION="3.1.0",
        OPENAPI_URL_PREFIX=PREFIX,
        API_SPEC_OPTIONS={
            "security": [{"token": []}],
            "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        },
    )
    api = _Api(app)
    for blueprint in _BLUEPRINTS:
        api.register_blueprint(blueprint)
    app.register_blueprint(docs.blueprint)
    app.wsgi_app = predict.Express(app)  # type: ignore[method-assign]
