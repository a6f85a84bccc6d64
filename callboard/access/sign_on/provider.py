"""Calls to the provider, by Authlib. That is slow to import, so import this when it is needed."""

import functools
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import (
    BaseApp,
    FrameworkIntegration,
    InvalidIDTokenError,
    MismatchingIssuerError,
    OAuth2Mixin,
    OpenIDMixin,
)
from authlib.integrations.requests_client import OAuth2Session
from requests import RequestException, Response

from callboard.access.sign_on.identities import Identity
from callboard.access.sign_on.visits import Visit
from callboard.common import limits
from callboard.common.errors import Unauthorized, Unavailable
from callboard.common.text import quoted
from callboard.settings import Settings

log = logging.getLogger(__name__)

_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")


class _Client(OAuth2Mixin[Response], OpenIDMixin, BaseApp[Response]):
    client_cls = OAuth2Session


def address(settings: Settings, visit: Visit, callback: str) -> str:
    """Where the browser goes to sign in."""
    with _explained():
        secrets = {"state": visit.state, "nonce": visit.nonce, "code_verifier": visit.verifier}
        return str(_client(settings).create_authorization_url(callback, **secrets)["url"])


def identity(settings: Settings, visit: Visit, code: str, callback: str) -> Identity:
    """Who came back with this code."""
    with _explained():
        client = _client(settings)
        token = client.fetch_access_token(callback, code=code, code_verifier=visit.verifier)
        claims = _claims(client, token, visit.nonce)
        needed = {settings.oidc_claim} if settings.oidc_claim else {"email", "email_verified"}
        if needed - claims.keys() and "userinfo_endpoint" in client.server_metadata:
            # It replaces them all, or one address's `email_verified` might vouch for another.
            claims = client.userinfo(token={**token, "userinfo": claims})
        issuer = client.server_metadata["issuer"]
        return Identity(issuer, str(claims["sub"]), _vouched_for(claims, settings.oidc_claim))


def check(settings: Settings) -> None:
    """Raises `Unavailable` unless the provider describes itself, and gives its keys."""
    with _explained():
        _client(settings).fetch_jwk_set(force=True)


def _claims(client: _Client, token: dict[str, Any], nonce: str) -> dict[str, Any]:
    try:
        claims = client.parse_id_token(token, nonce)
    except InvalidIDTokenError:  # a new key may have no id, or an old one's
        client.fetch_jwk_set(force=True)
        claims = client.parse_id_token(token, nonce)
    if not claims or not claims["sub"]:
        raise ValueError("it sent no ID token")
    return claims


def _vouched_for(claims: dict[str, Any], named: str | None) -> str | None:
    is_verified = claims.get("email_verified") in (True, "true")
    value = claims.get(named) if named else claims.get("email") if is_verified else None
    if isinstance(value, list) and len(value) == 1:  # as directories give attributes
        (value,) = value
    return str(value) if value and type(value) in (str, int) else None


def _client(settings: Settings) -> _Client:
    return _discovered(settings, int(time.monotonic() // limits.SIGN_ON_CACHE_SECONDS))


@functools.lru_cache(maxsize=1)
def _discovered(settings: Settings, _period: int) -> _Client:
    """Anew in each period, so that a key which was withdrawn is forgotten."""
    issuer = settings.require("oidc_issuer").rstrip("/")
    client = _Client(
        FrameworkIntegration("sign-on"),
        client_id=settings.oidc_client_id,
        client_secret=settings.oidc_client_secret,
        server_metadata_url=f"{issuer}/.well-known/openid-configuration",
        client_kwargs={
            "scope": " ".join(dict.fromkeys(["openid", *settings.oidc_scopes.split()])),
            "code_challenge_method": "S256",
            "default_timeout": limits.SIGN_ON_CALL_SECONDS,
        },
    )
    described = client.load_server_metadata()
    for name in _ENDPOINTS:
        if not str(described.get(name)).startswith(("https://", issuer.partition("/")[0] + "//")):
            raise ValueError(f"its description has no {name}, or one without TLS")
    methods = described.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
    if settings.oidc_client_secret and "client_secret_basic" not in methods:
        client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
    return client


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (RequestException, MismatchingIssuerError, ValueError, LookupError) as error:
        log.warning("sign_on.unusable", extra={"error": error})
        message = "the campus's sign-on can't be reached, or is set up wrongly; try again shortly"
        raise Unavailable(message) from error
    except AuthlibBaseError as error:
        log.warning("sign_on.refused", extra={"error": error})
        why = quoted(str(error.error))
        raise Unauthorized(f"the campus's sign-on did not confirm who you are: {why}") from error
