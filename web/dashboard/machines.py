"""Inviting and removing machines.

No code is stored, yet a live page is fetched again and again. So a page's code is derived from
the session's secret and a key in its address.
"""

from typing import NamedTuple

from flask import Blueprint, g, request
from marshmallow import Schema, fields
from werkzeug.wrappers import Response

from callboard.access import invites
from callboard.common.ids import digest
from callboard.protocol.scopes import Scope
from callboard.store.records.access import Invite
from web import joining
from web.audit import recorded, recording
from web.auth import caller, needs
from web.context import now, store
from web.dashboard import pages

blueprint = Blueprint("machines", __name__, url_prefix="/workers")


class _Removal(Schema):
    joined_at = fields.AwareDateTime()


class Invitation(NamedTuple):
    line: str
    record: Invite


def invitation(*, fleet_is_empty: bool) -> Invitation | None:
    """The one that the page's address names. An empty fleet's operator gets one unasked."""
    url, key = joining.public_url(), pages.text("invite")
    if not (url and caller().is_operator):
        return None
    if fleet_is_empty and not key:
        _create(key := f"{now():%Y-%m-%d}")
    found = invites.find(store(), _secret(key)) if key else None
    if not (key and found and found["uses_left"] and found["expires_at"] > now()):
        return None
    return Invitation(invites.join_line(store().settings, url, _secret(key)), found)


@blueprint.post("")
@needs(Scope.OPERATOR)
def invite() -> Response:
    joining.required_public_url()
    _create(key := digest(request.form.get("key", ""))[:16])
    return pages.see("dashboard.workers.listing", invite=key)


@blueprint.post("/<worker_id>/remove")
@needs(Scope.OPERATOR)
@recorded("worker.remove")
def remove(worker_id: str) -> Response:
    joining.remove(worker_id, **pages.form(_Removal))
    return pages.see("dashboard.workers.show", worker_id=worker_id)


def _create(key: str) -> None:
    if invites.find(store(), secret := _secret(key)) is None:
        with recording("invite.create", invites.id_of(secret)):
            invites.create(store(), secret, now=now())


def _secret(key: str) -> str:
    return "cb_" + digest(f"invite/{g.csrf}/{key}")[:32]
