from flask import Blueprint, request
from werkzeug.wrappers import Response

from callboard.common.errors import Conflict
from callboard.formats.models import package
from callboard.models import catalog
from callboard.models.registry import configuring
from callboard.protocol.scopes import Scope
from web.audit import recorded
from web.auth import needs
from web.context import now, sent, store
from web.dashboard import pages

blueprint = Blueprint("model_options", __name__, url_prefix="/models")


@blueprint.post("/<name>/configure")
@needs(Scope.OPERATOR)
@recorded("model.configure")
def configure(name: str) -> Response:
    form, model = request.form, catalog.named(store(), name)
    shown = configuring.current_version(model).number
    if form.get("version", str(shown)) != str(shown):
        raise Conflict(f"the model has moved to version {shown} since; look at its options again")
    given = package.checked_options(
        {key: form.get(key) or None for key in ("threads", "max_batch", "gpus")}
    )
    if memory := form.get("memory", "").strip():
        given["memory_bytes"] = package.parse_memory(memory)
    variable, value = form.get("variable", "").strip(), form.get("value", "")
    env = {variable: value} if variable or value else {}
    unset = list(filter(None, form.getlist("unset")))
    sent(
        configuring.configure(
            store(), model.id, given, version=shown, env=env, unset_env=unset, now=now()
        )
    )
    return pages.see("dashboard.models.show", name=name)
