"""The browser's one cookie: a random secret, which is replaced on signing in."""

from flask import request
from werkzeug.wrappers import Response

from callboard.common import limits

COOKIE = "callboard_session"


def secret() -> str:
    return request.cookies.get(COOKIE, "")


def is_secure() -> bool:
    return request.is_secure or request.headers.get("X-Forwarded-Proto") == "https"


def with_cookie(response: Response, value: str) -> Response:
    response.set_cookie(
        COOKIE,
        value,
        max_age=limits.SESSION_SECONDS,
        httponly=True,
        samesite="Lax",
        secure=is_secure(),
    )
    return response
