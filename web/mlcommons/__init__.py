"""`/_plugins/_ml`: OpenSearch ML Commons, for local ONNX models.

A model's id here is its name everywhere else in Callboard.
"""

from flask import Flask

from web.mlcommons import (
    base,
    cluster_settings,
    groups,
    models,
    monitoring,
    predict,
    registering,
    tasks,
)


def register(app: Flask) -> None:
    for part in (base, cluster_settings, groups, models, monitoring, predict, registering, tasks):
        app.register_blueprint(part.blueprint)
