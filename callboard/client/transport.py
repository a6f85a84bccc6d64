"""HTTP to `/api/v2`: time-outs, safe retries, paging, and errors as exceptions."""

import io
import json
import shutil
import ssl
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any, TypeAlias
from urllib.parse import quote, urlencode

import urllib3
from urllib3.exceptions import HTTPError, NewConnectionError

from callboard.common.errors import CallboardError, Invalid, NotFound, TooLarge, Unavailable
from callboard.common.text import quoted

Query: TypeAlias = Mapping[str, object]  # a value of None is left out

UPLOAD_SECONDS = 600
DELETE_SECONDS = 3600

_FROM_A_PROXY: dict[int, type[CallboardError]] = {
    413: TooLarge,
    **dict.fromkeys((502, 503, 504), Unavailable),
}


def path(*segments: object) -> str:
    """A path in which each name stays one segment. One that can't would reach another route."""
    names = list(map(str, segments))
    for name in names:
        if name in ("", ".", "..") or "/" in name:
            raise NotFound(f"{quoted(name)} can't be a name or an id")
    return "".join("/" + quote(name, safe="", errors="replace") for name in names)


def connections(ca_file: str | None) -> urllib3.PoolManager:
    """They trust the authorities in `ca_file`, besides the system's."""
    context = None
    if ca_file:
        context = ssl.create_default_context()
        try:
            context.load_verify_locations(ca_file)
        except OSError as error:
            raise Invalid(f"can't read certificates from {ca_file}: {error.strerror}") from None
    return urllib3.PoolManager(maxsize=32, retries=False, ssl_context=context)


class Transport:
    """Safe to share between threads."""

    def __init__(
        self,
        url: str,
        token: str,
        *,
        timeout: float = 30,
        retries: int = 3,
        ca_file: str | None = None,
    ) -> None:
        self.url = url.rstrip("/")
        self._timeout = timeout
        self._retries = retries
        self._headers = {"Authorization": f"Bearer {token}"}
        self._pool = connections(ca_file)

    def call(self, method: str, path: str, json: Any = None, **options: Any) -> Any:
        """The reply's JSON, or `None` if it has no body. Takes the options of `open`."""
        response = self.open(method, path, json, stream=False, **options)
        try:
            return response.json() if response.data else None
        except ValueError:
            raise Unavailable(f"{self.url} did not answer with JSON; is it Callboard?") from None

    def send_file(self, method: str, path: str, body: IO[bytes], query: Query | None = None) -> Any:
        """The file as the whole body of a call that can be repeated."""
        size = body.seek(0, io.SEEK_END)
        return self.call(
            method,
            path,
            query=query,
            body=body,
            headers={"Content-Type": "application/octet-stream", "Content-Length": str(size)},
            timeout=UPLOAD_SECONDS,
            repeatable=True,
        )

    def save(self, path: str, file: Path, query: Query | None = None) -> None:
        """Write a reply to a file, which appears only once it is whole."""
        partial = file.with_name(f"{file.name}.part")
        try:
            with partial.open("wb") as out, self.open("GET", path, query=query) as response:
                shutil.copyfileobj(response, out)
            partial.replace(file)
        except HTTPError as error:
            raise Unavailable(f"the download broke off: {cause(error)}") from None
        finally:
            partial.unlink(missing_ok=True)

    def pages(self, path: str, query: Query | None = None) -> Iterator[Any]:
        """Every item of a listing, fetched a page at a time."""
        after = None
        while True:
            page = self.call("GET", path, query={"limit": 500, **(query or {}), "after": after})
            yield from page["items"]
            if (after := page["next"]) is None:
                return

    def open(
        self,
        method: str,
        path: str,
        json: Any = None,
        *,
        query: Query | None = None,
        body: bytes | IO[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = None,
        repeatable: bool | None = None,
        stream: bool = True,
    ) -> urllib3.BaseHTTPResponse:
        """A successful reply, still to be read.

        A call that may have reached the server is sent again only if it is `repeatable`, as
        GET and PUT are unless told otherwise.
        """
        if repeatable is None:
            repeatable = method in ("GET", "PUT")
        given = {name: value for name, value in (query or {}).items() if value is not None}
        url = f"{self.url}/api/v2{path}" + (f"?{urlencode(given, doseq=True)}" if given else "")
        all_headers = {**self._headers, **(headers or {})}
        if json is not None:
            body = encode(json)
            all_headers["Content-Type"] = "application/json"

        failure = Unavailable()
        for attempt in range(self._retries + 1):
            if attempt:
                time.sleep(0.1 * 2**attempt)
            if body is not None and not isinstance(body, bytes):
                body.seek(0)
            try:
                response = self._pool.request(
                    method,
                    url,
                    body=body,
                    headers=all_headers,
                    timeout=timeout or self._timeout,
                    preload_content=not stream,
                )
                if response.status < 300:
                    return response
                refusal = self._refusal(response)
            except HTTPError as error:
                failure = Unavailable(f"can't reach Callboard at {self.url}: {cause(error)}")
                if repeatable or isinstance(error, NewConnectionError):
                    continue
                break
            if not (repeatable and isinstance(refusal, Unavailable)):
                raise refusal
            failure = refusal
        raise failure

    def close(self) -> None:
        self._pool.clear()

    def _refusal(self, response: urllib3.BaseHTTPResponse) -> CallboardError:
        try:
            error = response.json()["error"]
            return CallboardError.by_code.get(error["code"], CallboardError)(error["message"])
        except (ValueError, KeyError, TypeError):
            kind = _FROM_A_PROXY.get(response.status, CallboardError)
            return kind(f"{self.url} answered {response.status} {response.reason}")


def encode(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def cause(error: BaseException) -> str:
    """The innermost reason, such as `Connection refused`."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
