"""Trading a join code for this machine's own credential, which its folder then keeps."""

import dataclasses
import json
import os
import secrets
import warnings
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import urllib3
from urllib3.exceptions import HTTPError, InsecureRequestWarning

from callboard.client.transport import Transport, cause, path
from callboard.common import limits
from callboard.common.errors import (
    Conflict,
    DuplicateWorker,
    Forbidden,
    Invalid,
    Unauthorized,
    Unavailable,
    WorkerRemoved,
)
from callboard.common.ids import digest, new_token
from callboard.common.private_files import write_private
from callboard.protocol.join_codes import JoinCode, fingerprint_of
from callboard.settings import Settings
from workers.api import Api

_FILE = "enrolment.json"
_CA_FILE = "ca.pem"


@dataclass(frozen=True)
class Enrolment:
    id: str
    url: str
    credential: str
    code_hash: str  # of the code that it was traded for
    authority: str | None  # PEM


def read(directory: Path) -> Enrolment | None:
    try:
        return Enrolment(**json.loads((directory / _FILE).read_text()))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError):
        raise Invalid(f"{directory / _FILE} is damaged; delete it, and join again") from None


def folder_for(worker_id: str) -> Path:
    """The default one. That of a machine whose name was taken is not named for its id."""
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    named = state / "callboard/workers" / worker_id
    others = [] if named.exists() else named.parent.glob(f"*/{_FILE}")
    return next((f.parent for f in others if (e := read(f.parent)) and e.id == worker_id), named)


def settings_for(settings: Settings, enrolment: Enrolment, directory: Path) -> Settings:
    """Those with which the enrolled machine reaches its server."""
    return dataclasses.replace(
        settings,
        url=enrolment.url,
        cluster_token=enrolment.credential,
        ca_file=str(directory / _CA_FILE) if enrolment.authority else settings.ca_file,
    )


def join(
    settings: Settings, directory: Path, url: str, code: str | None, name: str, *, exact: bool
) -> Enrolment:
    """The folder's enrolment with this server, which is made if it has none that works.

    Unless `name` must be the `exact` id, a taken one gets a suffix: an image's clones share theirs.
    """
    url = url.rstrip("/")
    if not url.startswith("https://"):
        raise Invalid("the server's address must start with https://, since a secret is sent")
    kept = read(directory)
    if kept and exact and kept.id != name:
        raise Conflict(f"{directory} is the folder of worker {kept.id!r}; pass another --dir")
    if code is None:
        if kept is None or kept.url != url:
            raise Invalid(f"{directory} has not joined {url}; pass a code from `worker invite`")
        return kept
    parsed = JoinCode.parse(code)
    is_same_server = kept and (kept.url, fingerprint_of(kept.authority)) == (
        url,
        parsed.fingerprint,
    )
    if kept and is_same_server and _still_works(settings, kept, directory, parsed):
        return kept
    authority = _checked_authority(url, parsed.fingerprint) if parsed.fingerprint else None
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    fresh = Enrolment(name, url, new_token(), digest(parsed.secret), authority)
    return _enrol(settings, fresh, directory, parsed, exact)


def _still_works(settings: Settings, kept: Enrolment, directory: Path, code: JoinCode) -> bool:
    api = Api(settings_for(settings, kept, directory), kept.id)
    try:
        with closing(api.transport):
            api.ping()
    except Unavailable:
        pass  # the worker waits for its server
    except Unauthorized as error:
        if isinstance(error, WorkerRemoved) and kept.code_hash == digest(code.secret):
            raise  # a boot script that runs again must not undo a removal
        return False
    return True


def _checked_authority(url: str, fingerprint: str) -> str:
    """Fetched with nothing trusted and nothing sent. Every later call is checked against it."""
    try:
        with (
            warnings.catch_warnings(action="ignore", category=InsecureRequestWarning),
            urllib3.PoolManager(cert_reqs="CERT_NONE", retries=False, timeout=30) as unchecked,
            unchecked.request("GET", f"{url}/api/v2/authority", preload_content=False) as reply,
        ):
            authority = str(json.loads(reply.read(limits.AUTHORITY_BYTES))["pem"])
    except HTTPError as error:
        raise Unavailable(f"can't reach Callboard at {url}: {cause(error)}") from None
    except (ValueError, KeyError, TypeError):
        raise Unavailable(f"{url} did not send its authority; is it Callboard?") from None
    if fingerprint_of(authority) != fingerprint:
        raise Forbidden(
            f"wrong fingerprint: {url} is not the server that made this code, or something "
            "stands between; no secret was sent"
        )
    return authority


def _enrol(
    settings: Settings, fresh: Enrolment, directory: Path, code: JoinCode, exact: bool
) -> Enrolment:
    """The folder's earlier enrolment stays whole unless this one succeeds."""
    offered = directory / "offered-ca.pem"
    write_private(offered, fresh.authority or "")  # and so the folder is known to be writable
    ca_file = str(offered) if fresh.authority else settings.ca_file
    body = {"code": code.secret, "credential": fresh.credential}
    try:
        with closing(Transport(fresh.url, "none", ca_file=ca_file)) as server:
            try:
                server.call("POST", path("workers", fresh.id, "enrol"), body, repeatable=True)
            except DuplicateWorker:
                if exact:
                    raise
                fresh = dataclasses.replace(fresh, id=f"{fresh.id}-{secrets.token_hex(3)}")
                server.call("POST", path("workers", fresh.id, "enrol"), body, repeatable=True)
        if fresh.authority:
            offered.replace(directory / _CA_FILE)
    finally:
        offered.unlink(missing_ok=True)
    write_private(directory / _FILE, json.dumps(dataclasses.asdict(fresh), indent=2))
    return fresh
