"""Who is calling."""

from flask import g, request

from callboard.access import tokens
from callboard.access.tokens import Caller
from callboard.errors import Unauthorized
from web.context import store


def bearer_token() -> str:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise Unauthorized("send a token in the header 'Authorization: Bearer TOKEN'")
    return secret.strip()


def caller() -> Caller:
    if "caller" not in g:
        g.caller = tokens.identify(store(), bearer_token())
    found: Caller = g.caller
    return found
