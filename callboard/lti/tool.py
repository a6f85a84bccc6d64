"""Callboard as an LMS knows it: its addresses, and the key with which it signs."""

from typing import TypedDict
from urllib.parse import urlsplit

from callboard.common.documents import Json
from callboard.protocol.lti import SPEC
from callboard.store import Store, insert_missing
from callboard.store.records.lti import ToolKey

SCORES = f"{SPEC}/lti-ags/scope/score"
READ_COLUMNS = f"{SPEC}/lti-ags/scope/lineitem.readonly"
READ_MEMBERS = f"{SPEC}/lti-nrps/scope/contextmembership.readonly"


class Addresses(TypedDict):
    login_url: str
    launch_url: str  # also its redirect URI, and where content is chosen
    keys_url: str
    canvas_url: str


def addresses(site: str) -> Addresses:
    return {
        "login_url": f"{site}/lti/login",
        "launch_url": f"{site}/lti/launch",
        "keys_url": f"{site}/lti/jwks",
        "canvas_url": f"{site}/lti/canvas.json",
    }


def for_canvas(site: str) -> Json:
    """A developer key's configuration."""
    ours, choosing = addresses(site), {"message_type": "LtiDeepLinkingRequest"}
    menu = {"message_type": "LtiResourceLinkRequest", "windowTarget": "_blank"}
    placements = [
        {"placement": "course_navigation", "default": "disabled", **menu},
        {"placement": "assignment_selection", **choosing},
        {"placement": "link_selection", **choosing},
        {"placement": "module_index_menu_modal", **choosing},
    ]
    extension = {
        "platform": "canvas.instructure.com",
        "domain": urlsplit(site).netloc,
        "privacy_level": "public",
        "settings": {"text": "Callboard", "placements": placements},
    }
    return {
        "title": "Callboard",
        "description": "Hand in programs, and have them graded.",
        "oidc_initiation_url": ours["login_url"],
        "target_link_uri": ours["launch_url"],
        "public_jwk_url": ours["keys_url"],
        "scopes": [SCORES, READ_COLUMNS, READ_MEMBERS],
        "custom_fields": {"login": "$Canvas.user.loginId"},
        "extensions": [extension],
    }


def key(store: Store) -> ToolKey:
    """Made when it is first needed. Of two that are made at once, both get the one that stays."""
    while (found := store.lti_keys.find_one({"_id": "tool"})) is None:
        insert_missing(store.lti_keys, [_new_key()])
    return found


def replace_key(store: Store) -> None:
    """The old one is withdrawn at once, since it may have leaked."""
    store.lti_keys.replace_one({"_id": "tool"}, _new_key(), upsert=True)


def public_keys(store: Store) -> Json:
    from pylti1p3.registration import Registration  # slow to import

    return {"keys": [Registration.get_jwk(key(store)["public"])]}


def _new_key() -> ToolKey:
    from jwcrypto.jwk import JWK  # slow to import

    made = JWK.generate(kty="RSA", size=2048)
    private = made.export_to_pem(private_key=True, password=None)
    return {"_id": "tool", "private": private.decode(), "public": made.export_to_pem().decode()}
