"""pylti1p3's way to an LMS, held to that LMS's hosts, to a time and to a size."""

import io
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urljoin

from pylti1p3.exception import LtiServiceException
from pylti1p3.registration import Registration
from pylti1p3.service_connector import ServiceConnector
from requests import JSONDecodeError, PreparedRequest, RequestException, Response, Session
from requests.adapters import BaseAdapter
from requests.utils import parse_header_links

from callboard import __version__
from callboard.common import http_calls, limits
from callboard.common.errors import CallboardError, Conflict, Unavailable
from callboard.common.text import one_line, storable
from callboard.lti import addresses, tool
from callboard.store import Store
from callboard.store.records.lti import Platform

_ABOUT_THE_LMS = (401, 408, 429)  # and not about what was asked of it
_QUOTED_CHARACTERS = 200
_TOKEN_SECONDS = 3600

_tokens: dict[tuple[str, ...], tuple[str, float]] = {}  # each with the time until which it serves


class _Bounded(BaseAdapter):
    def __init__(self, platform: Platform) -> None:
        self._platform = platform

    def send(self, request: PreparedRequest, *_: Any, **__: Any) -> Response:
        body = request.body.encode() if isinstance(request.body, str) else request.body
        assert body is None or isinstance(body, bytes)
        answer = http_calls.call(
            str(request.method),
            addresses.allowed(self._platform, str(request.url)),
            {name: str(value) for name, value in request.headers.items()},
            body,
            seconds=limits.LTI_CALL_SECONDS,
            most_bytes=limits.LTI_ANSWER_BYTES,
        )
        response = Response()
        response.url, response.status_code = str(request.url), answer.status
        response.headers.update(answer.headers)
        response.raw = io.BytesIO(answer.body)
        return response

    def close(self) -> None:
        """No connection outlasts its call."""


def session(platform: Platform) -> Session:
    made = Session()
    made.trust_env = False
    made.headers.update({"User-Agent": f"callboard/{__version__}", "Accept-Encoding": "identity"})
    made.adapters.clear()
    made.mount("", _Bounded(platform))
    return made


def registration(store: Store, platform: Platform) -> Registration:
    key = tool.key(store)
    made = Registration().set_issuer(platform["issuer"]).set_client_id(platform["client_id"])
    made.set_tool_private_key(key["private"]).set_tool_public_key(key["public"])
    return made.set_auth_token_url(platform["token_url"])


class Connector(ServiceConnector):
    """Its access tokens are kept for as long as this process lives."""

    def __init__(self, store: Store, platform: Platform) -> None:
        super().__init__(registration(store, platform), session(platform))
        self._platform = platform
        self._own = platform["token_url"], platform["client_id"]

    def _get_cached_access_token(self, scope_key: str) -> str | None:
        token, until = _tokens.get((*self._own, scope_key), ("", 0))
        return token if time.monotonic() < until else None

    def _cache_access_token(self, scope_key: str, access_token: str, expires_in: float) -> None:
        lasts = min(float(expires_in), _TOKEN_SECONDS) - 2 * limits.LTI_CALL_SECONDS
        _tokens[*self._own, scope_key] = access_token, time.monotonic() + lasts

    def pages(self, scope: str, url: str, accept: str) -> Iterator[object]:
        """The library's own has no end, and misses a `rel=next` that is not in quotes."""
        until = time.monotonic() + limits.LTI_LIST_SECONDS
        for _ in range(limits.LTI_PAGES):
            with self.explained(scope):
                addresses.allowed(self._platform, url)
                page = self.make_service_request(
                    [scope], url, accept=accept, case_insensitive_headers=True
                )
            yield page["body"]
            links = parse_header_links(page["headers"].get("link", ""))
            if not (following := [it["url"] for it in links if it.get("rel") == "next"]):
                return
            if time.monotonic() > until:
                raise Unavailable(f"the LMS's list takes over {limits.LTI_LIST_SECONDS} s")
            url = urljoin(url, following[0])
        raise Unavailable(f"the LMS's list has over {limits.LTI_PAGES} pages")

    @contextmanager
    def explained(self, scope: str) -> Iterator[None]:
        """`Conflict` if the LMS refuses this one call, and `Unavailable` if it would any."""
        try:
            yield
        except LtiServiceException as error:
            status, is_token = error.response.status_code, error.response.url == self._own[0]
            said = f"{status}{_quote(error.response)}"
            if is_token:
                raise Unavailable(f"the LMS gave no access token: it answered {said}") from None
            if status == 401:
                _tokens.pop((*self._own, self._scope_key([scope])), None)
            kind = Unavailable if status >= 500 or status in _ABOUT_THE_LMS else Conflict
            raise kind(f"the LMS answered {said}") from None
        except CallboardError as error:
            raise Unavailable(f"the LMS can't be reached: {error}") from None
        except (JSONDecodeError, RecursionError):
            raise Unavailable("the LMS's answer is not JSON") from None
        except (RequestException, KeyError, TypeError, ValueError):
            raise Unavailable("the LMS's access token can't be used") from None


def _quote(response: Response) -> str:
    """Its reason, unless that is a whole page."""
    text = one_line(storable(response.content[:_QUOTED_CHARACTERS].decode(errors="replace")))
    return f": {text}" if text and not text.startswith("<") else ""
