"""Browsable API docs at `/api/v2/docs`, served whole from this host."""

from flask import Blueprint
from flask_swagger_ui import get_swaggerui_blueprint

from web.v2.base import PREFIX

blueprint: Blueprint = get_swaggerui_blueprint(
    f"{PREFIX}/docs",
    f"{PREFIX}/openapi.json",
    # By default the page sends the description's address to an outside validator.
    config={"app_name": "Callboard API", "layout": "BaseLayout", "validatorUrl": None},
)
