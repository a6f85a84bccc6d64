"""Downloads that the server makes for its callers, held to the operator's list of sources."""

import json
import os
import re
import urllib.request
from collections.abc import Iterator
from functools import cache, partial
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import SplitResult, quote, unquote, urlsplit

from callboard.common import limits
from callboard.common.errors import Invalid, TooLarge, Unavailable
from callboard.common.text import quoted
from callboard.formats.models import hub
from callboard.formats.models.conversion import BuildContext
from callboard.formats.models.repository import Repository
from callboard.settings import Settings, variable
from callboard.store import files

_SETTING = variable("model_sources")
_PORTS = {"http": 80, "https": 443}
_SILENCE_SECONDS = 20


def check(settings: Settings, url: str) -> None:
    allowed = settings.model_sources.replace(",", " ").split()
    if not allowed:
        raise Invalid(f"registering by URL or name is off until {_SETTING} lists the sources")
    try:
        if not (url.isascii() and url.isprintable()) or " " in url:
            raise ValueError("it must be percent-encoded")
        is_allowed = any(_is_under(urlsplit(url), urlsplit(source)) for source in allowed)
    except ValueError as error:
        raise Invalid(f"{_shown(url)} is not a valid URL: {error}") from None
    if not is_allowed:
        raise Invalid(f"{_shown(url)} is not under a source that {_SETTING} lists")


def _is_under(url: SplitResult, source: SplitResult) -> bool:
    host, wanted = url.hostname or "", source.hostname or ""
    if url.scheme != source.scheme or "@" in url.netloc or not re.fullmatch(r"[-\w.:]+", host):
        return False
    path = unquote(url.path)
    return (
        (host.endswith(wanted[1:]) if wanted.startswith("*.") else host == wanted)
        and (url.port or _PORTS[url.scheme]) == (source.port or _PORTS[url.scheme])
        and f"{path}/".startswith(unquote(source.path).rstrip("/") + "/")
        and ".." not in re.split(r"[/\\;]", path)
    )


def _shown(url: str) -> str:
    """Without its query or password, which may be secret."""
    return quoted(re.sub(r"//[^/]*@", "//", url.partition("?")[0]))


class _HeldToTheList(urllib.request.HTTPRedirectHandler):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def redirect_request(self, *arguments: Any) -> urllib.request.Request | None:
        check(self._settings, arguments[-1])
        return super().redirect_request(*arguments)


def download(settings: Settings, url: str) -> Iterator[bytes]:
    check(settings, url)
    opener = urllib.request.build_opener(_HeldToTheList(settings))
    try:
        response: HTTPResponse
        with opener.open(url, timeout=_SILENCE_SECONDS) as response:
            yield from iter(lambda: response.read1(files.CHUNK_BYTES), b"")
            if response.length:
                raise Unavailable(f"the download of {_shown(url)} broke off")
    except HTTPError as error:
        raise Unavailable(f"{_shown(url)} answered with the status {error.code}") from None
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "reason", error)
        raise Unavailable(f"can't download {_shown(url)}: {cause}") from None


def check_repo(settings: Settings, repo: str) -> None:
    if not hub.NAME.fullmatch(repo):
        raise Invalid(f"{quoted(repo)} must be a Hugging Face model's OWNER/REPO")
    check(settings, _listing_url(repo))


def repository(settings: Settings, repo: str, context: BuildContext) -> Repository:
    """A Hugging Face model, without its code.

    The Hub's own client is not used, since it follows redirects wherever they lead.
    """
    left = limits.MODEL_BYTES

    @cache
    def fetch(name: str) -> Path:
        nonlocal left
        copy = context.new_folder() / "file"
        with copy.open("wb") as out:
            for chunk in download(settings, f"{_hub_url()}/{repo}/resolve/main/{quote(name)}"):
                context.tick()
                if (left := left - out.write(chunk)) < 0:
                    limit = limits.spell_bytes(limits.MODEL_BYTES)
                    raise TooLarge(f"{quoted(repo)} is over a model's limit of {limit}")
        return copy

    neighbour = partial(repository, settings, context=context)
    names = _repo_files(settings, repo)
    return Repository(quoted(hub.PREFIX + repo), names, fetch, neighbour).without_code()


def _repo_files(settings: Settings, repo: str) -> list[str]:
    listing = bytearray()
    for chunk in download(settings, _listing_url(repo)):
        listing += chunk
        if len(listing) > limits.MODEL_CONFIG_BYTES:
            break
    try:
        return [str(file["rfilename"]) for file in json.loads(listing)["siblings"]]
    except (ValueError, LookupError, TypeError):
        raise Unavailable(f"{_shown(_listing_url(repo))} did not list the model's files") from None


def _listing_url(repo: str) -> str:
    return f"{_hub_url()}/api/models/{repo}"


def _hub_url() -> str:
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
