"""A campus's sign-on on loopback: oidc-provider-mock, with the checks that it leaves out."""

import base64
import hashlib
import os
import warnings
from contextlib import contextmanager
from operator import attrgetter
from unittest import mock

import flask
import requests
from authlib.integrations.flask_oauth2.requests import FlaskOAuth2Request
from joserfc import jwt
from joserfc.jwk import RSAKey

from tests.support.browser import served

with warnings.catch_warnings(record=True):  # it uses a part of Authlib that is deprecated
    import oidc_provider_mock


class Provider:
    def __init__(self):
        self.app = oidc_provider_mock.app(require_client_registration=True, require_nonce=True)
        self.app.before_request(self._check_pkce)
        self.app.after_request(self._alter)
        self.url, self._challenge = None, None
        self._keys = [RSAKey.generate_key(2048) for _ in range(2)]
        self.behave()

    def behave(self):
        self.claims = {}  # to change in its ID tokens; `None` leaves one out
        self._signing_key = self._published_key = None

    def sign_with(self, number, *, kid, published=True):
        key = RSAKey.import_key(self._keys[number].as_dict(private=True) | {"kid": kid})
        self._signing_key = key
        if published:
            self._published_key = key

    def register(self, site):
        """Callboard's settings as a client of it."""
        wanted = {"redirect_uris": [f"{site}/sign-in/oidc/callback"]}
        client = requests.post(f"{self.url}/oauth2/clients", json=wanted).json()
        return {"oidc_issuer": self.url} | {
            f"oidc_{name}": client[name] for name in ("client_id", "client_secret")
        }

    def knows(self, subject, **claims):
        requests.put(f"{self.url}/users/{subject}", json=claims).raise_for_status()

    def answer(self, address, **form):
        """Where it sends the browser that has filled in its form."""
        assert address.startswith(self.url)
        return requests.post(address, data=form, allow_redirects=False).headers["Location"]

    def _check_pkce(self):
        request = flask.request
        if request.path == "/oauth2/authorize":
            assert request.args["code_challenge_method"] == "S256"
            self._challenge = request.args["code_challenge"]
        elif request.path == "/oauth2/token":
            hashed = hashlib.sha256(request.form["code_verifier"].encode()).digest()
            if base64.urlsafe_b64encode(hashed).decode().rstrip("=") != self._challenge:
                return {"error": "invalid_grant"}, 400
        return None

    def _alter(self, response):
        response.headers["Content-Security-Policy"] = "default-src 'none'"  # its page names a CDN
        if flask.request.path == "/jwks" and self._published_key:
            return flask.jsonify(keys=[self._published_key.as_dict(private=False)])
        if self._signing_key and "id_token" in (body := response.get_json(silent=True) or {}):
            theirs = flask.json.loads(
                base64.urlsafe_b64decode(body["id_token"].split(".")[1] + "==")
            )
            claims = {name: it for name, it in (theirs | self.claims).items() if it is not None}
            header = {"alg": "RS256", "kid": self._signing_key.kid}
            return flask.jsonify(body | {"id_token": jwt.encode(header, claims, self._signing_key)})
        return response


@contextmanager
def running_provider():
    with _on_todays_authlib(), mock.patch.dict(os.environ, AUTHLIB_INSECURE_TRANSPORT="1"):
        provider = Provider()
        with served(provider.app) as provider.url:
            yield provider


@contextmanager
def _on_todays_authlib():
    """oidc-provider-mock 0.3.4 uses names that Authlib 1.10 has since changed."""
    moved = {it: property(attrgetter(f"payload.{it}")) for it in ("redirect_uri", "data")}
    renamed = {
        "get_client_claims": lambda self, _: {"iss": self.get_jwt_config(None)["iss"]},
        "resolve_client_private_key": lambda self, _: self.get_jwt_config(None)["key"],
    }
    with (
        mock.patch.multiple(FlaskOAuth2Request, create=True, **moved),
        mock.patch.multiple(oidc_provider_mock._app.OpenIDCode, **renamed),
    ):
        yield
