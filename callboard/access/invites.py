"""Invitations, whose codes a new machine trades for a credential."""

import re
import shlex
from datetime import datetime, timedelta
from pathlib import Path

from callboard.common import limits
from callboard.common.errors import NotFound, Unauthorized
from callboard.common.ids import digest
from callboard.common.messages import Message
from callboard.common.text import quoted
from callboard.protocol.abilities import from_labels
from callboard.protocol.join_codes import JoinCode, fingerprint_of
from callboard.settings import Settings
from callboard.store import Query, Store
from callboard.store.paging import Cursor, Page, page
from callboard.store.records.access import Invite

_CERTIFICATE = re.compile(
    rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----", re.ASCII
)
_ASK_AGAIN = "get a new one with `callboard worker invite`"


def create(
    store: Store,
    secret: str,
    *,
    labels: dict[str, str] | None = None,
    uses: int = 1,
    expires_in: float = limits.INVITE_DEFAULT_SECONDS,
    now: datetime,
) -> Invite:
    """Only a hash of the secret is stored. Creating the same again changes nothing."""
    invite: Invite = {
        "_id": id_of(secret),
        "labels": from_labels(labels or {}),
        "uses_left": uses,
        "created_at": now,
        "expires_at": now + timedelta(seconds=expires_in),
    }
    store.invites.update_one({"_id": invite["_id"]}, {"$setOnInsert": invite}, upsert=True)
    return invite


def id_of(secret: str) -> str:
    return digest(secret)[:32]


def find(store: Store, secret: str) -> Invite | None:
    return store.invites.find_one({"_id": id_of(secret)})


def join_line(settings: Settings, url: str, secret: str) -> str:
    code = JoinCode(secret, fingerprint_of(authority(settings)))
    return shlex.join(["callboard", "worker", "join", url, str(code)])


def authority(settings: Settings) -> str | None:
    """The certificates of `ca_file`, without any key that is kept beside them. Anyone may ask."""
    found = _CERTIFICATE.findall(Path(settings.ca_file).read_bytes()) if settings.ca_file else []
    return "".join(f"{each.decode()}\n" for each in found) or None


def usable(store: Store, secret: str, *, now: datetime) -> Invite:
    invite = find(store, secret)
    if invite is None:
        raise Unauthorized(f"the join code is not known; {_ASK_AGAIN}")
    if invite.get("revoked"):
        raise Unauthorized(f"the join code was revoked; {_ASK_AGAIN}")
    if invite["expires_at"] <= now:
        when = f"{invite['expires_at']:%Y-%m-%d %H:%M} UTC"
        raise Unauthorized(f"the join code expired at {when}; {_ASK_AGAIN}")
    if not invite["uses_left"]:
        raise _spent()
    return invite


def spend(store: Store, invite: Invite) -> None:
    unspent = {"_id": invite["_id"], "uses_left": {"$gt": 0}}
    if not store.invites.update_one(unspent, {"$inc": {"uses_left": -1}}).matched_count:
        raise _spent()


def refund(store: Store, invite: Invite) -> None:
    store.invites.update_one({"_id": invite["_id"]}, {"$inc": {"uses_left": 1}})


def listing(store: Store, cursor: Cursor, *, now: datetime) -> Page[Invite]:
    """Those that can still be used."""
    still_good: Query = {"expires_at": {"$gt": now}, "uses_left": {"$gt": 0}}
    return page(store.invites, still_good, cursor)


def revoke(store: Store, invite_id: str, *, now: datetime) -> None:
    """Machines that have joined with it stay."""
    ended = {"$set": {"revoked": True}, "$min": {"expires_at": now}}
    if not store.invites.update_one({"_id": invite_id}, ended).matched_count:
        raise NotFound(f"there is no invitation {quoted(invite_id)}")


def sweep(store: Store, *, now: datetime) -> list[Message]:
    """An expired one is kept for a while, so that its refusal can say so."""
    long_ago = now - timedelta(days=limits.INVITE_HISTORY_DAYS)
    store.invites.delete_many({"expires_at": {"$lte": long_ago}})
    return []


def _spent() -> Unauthorized:
    return Unauthorized(f"the join code is spent: all its uses are taken; {_ASK_AGAIN}")
