"""Which repositories each course may name, and the credentials that control reads them with."""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote

from marshmallow import ValidationError

from callboard.common.errors import Forbidden
from callboard.common.text import quoted

# Nothing here can be read in two ways, by us and by git: no user, query, fragment or backslash.
HOST = r"(?:[A-Za-z0-9][-A-Za-z0-9.]*|\[[0-9A-Fa-f:]+\])(?::[0-9]{1,5})?"
_PREFIX = rf"(?P<host>{HOST})(?P<path>(?:/(?:[-A-Za-z0-9._~+@]|\{{course\}})+)*)/?"
_SOURCE = re.compile(rf"(?:(?P<course>[-\w.]+)=)?(?P<scheme>https?)://{_PREFIX}")
_CREDENTIAL = re.compile(rf"(?P<scheme>https?)://(?P<user>[^:@/]*):(?P<secret>[^@/]+)@{_PREFIX}")
_USUAL_PORTS = {"http": ":80", "https": ":443"}


class Login(NamedTuple):
    user: str
    secret: str

    def __repr__(self) -> str:
        return "Login(…)"


def check(url: str, course: str, sources: str | None) -> None:
    """Raises `Forbidden` unless the operator lets this course read under that address."""
    if not sources:
        raise Forbidden(
            "handing in from git is off; the operator turns it on with CALLBOARD_GIT_SOURCES"
        )
    theirs = [
        _folder(it, course) for it in parse_sources(sources) if it["course"] in (None, course)
    ]
    if not any(_is_under(url, folder) for folder in theirs):
        raise Forbidden(
            f"course {quoted(course)} may read repositories under {' or '.join(theirs) or 'no URL'}"
            f", not {quoted(url)}; the operator allows more with CALLBOARD_GIT_SOURCES"
        )


def login_for(url: str, course: str, credentials: str | None) -> Login | None:
    """That of the longest prefix."""
    fitting = [
        it for it in parse_credentials(credentials or "") if _is_under(url, _folder(it, course))
    ]
    best = max(fitting, key=lambda it: len(_folder(it, course)), default=None)
    return Login(unquote(best["user"]), unquote(best["secret"])) if best else None


def parse_sources(text: str) -> list[re.Match[str]]:
    like = "https://git.example.edu/{course}/ or cs101=https://github.com/our-cs101/"
    return _entries(text, _SOURCE, like)


def parse_credentials(text: str) -> list[re.Match[str]]:
    like = "https://USER:TOKEN@git.example.edu/, with @ / , in a token written as %40 %2F %2C"
    return _entries(text, _CREDENTIAL, like)


def _entries(text: str, form: re.Pattern[str], like: str) -> list[re.Match[str]]:
    """A wrong one is not quoted, since it may hold a password."""
    found = []
    for number, entry in enumerate(text.replace(",", " ").split(), 1):
        if not (match := form.fullmatch(entry)):
            raise ValidationError(f"Entry {number} is not like {like}.")
        found.append(match)
    return found


def _folder(entry: re.Match[str], course: str) -> str:
    """With a closing `/`, so that `cs1` does not cover `cs101`."""
    path = entry["path"].replace("{course}", quote(course, safe=""))
    return f"{_origin(entry['scheme'], entry['host'])}{path}/"


def _is_under(url: str, folder: str) -> bool:
    scheme, _, host, path = url.split("/", 3)
    return f"{_origin(scheme[:-1], host)}/{path}".startswith(folder)


def _origin(scheme: str, host: str) -> str:
    return f"{scheme}://{host.lower().removesuffix(_USUAL_PORTS[scheme])}"
