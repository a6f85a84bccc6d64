"""A launch, from the LMS's first request to what it vouches for.

The browser keeps a secret, from which the state and the nonce are derived. So nothing is stored
until a launch has been verified, and none can be finished in another browser.

A launch must be signed by the LMS for our client id (see `id_tokens`), name a registered
deployment, and be finished once. Web counts one that fails as a failed sign-in.
"""

import hmac
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self
from urllib.parse import urlencode

import msgspec
from pymongo.errors import DuplicateKeyError

from callboard.common import limits
from callboard.common.errors import Forbidden
from callboard.common.ids import digest
from callboard.common.messages import Message
from callboard.common.text import quoted
from callboard.lti import claims, platforms
from callboard.lti.claims import Launch
from callboard.store import Store
from callboard.store.records.lti import Platform

REMEMBERED = timedelta(seconds=limits.LTI_CHOOSING_SECONDS)  # longer than a token is good for


@dataclass(frozen=True)
class Login:
    """One launch in one browser."""

    secret: str  # which ends with the platform's name, in hex

    @classmethod
    def begin(cls, platform: Platform) -> Self:
        return cls(f"{secrets.token_urlsafe(32)}.{platform['_id'].encode().hex()}")

    @classmethod
    def resume(cls, secret: str, state: str) -> Self:
        login = cls(secret)
        if not secret or not hmac.compare_digest(digest(login.state), digest(state)):
            raise Forbidden("the launch was used already, is too old, or began in another browser")
        return login

    @property
    def platform(self) -> str:
        try:
            return bytes.fromhex(self.secret.rpartition(".")[2]).decode()
        except ValueError:
            return ""

    @property
    def state(self) -> str:
        return digest(f"state/{self.secret}")[:32]

    @property
    def nonce(self) -> str:
        return digest(f"nonce/{self.secret}")

    @property
    def csrf(self) -> str:
        """For our own forms. The LMS has seen the other two."""
        return digest(f"csrf/{self.secret}")


def authorization_url(
    platform: Platform, login: Login, launch_url: str, login_hint: str, message_hint: str | None
) -> str:
    query = {
        "scope": "openid",
        "response_type": "id_token",
        "response_mode": "form_post",
        "prompt": "none",
        "client_id": platform["client_id"],
        "redirect_uri": launch_url,
        "state": login.state,
        "nonce": login.nonce,
        "login_hint": login_hint,
        **({"lti_message_hint": message_hint} if message_hint else {}),
    }
    return platform["auth_url"] + ("&" if "?" in platform["auth_url"] else "?") + urlencode(query)


def finish(store: Store, login: Login, id_token: str, *, now: datetime) -> Launch:
    """It succeeds once, since it spends the nonce."""
    from callboard.lti import id_tokens  # slow to import

    platform = platforms.get(store, login.platform)
    body = id_tokens.verified(store, platform, id_token, login.nonce, now=now)
    launch = claims.launch(platform, body)
    if launch.deployment not in platform["deployments"]:
        raise Forbidden(
            f"the deployment {quoted(launch.deployment)} of this LMS is not registered; "
            "Callboard's operator can add it"
        )
    try:
        store.lti_launches.insert_one({"_id": digest(login.nonce), "expires_at": now + REMEMBERED})
    except DuplicateKeyError:
        raise Forbidden("the launch was used already") from None
    return launch


def keep(store: Store, login: Login, launch: Launch) -> None:
    """While staff choose a course, or assignments."""
    packed = msgspec.json.encode(launch).decode()
    store.lti_launches.update_one({"_id": digest(login.nonce)}, {"$set": {"launch": packed}})


def kept(store: Store, login: Login, *, now: datetime) -> Launch:
    found = store.lti_launches.find_one({"_id": digest(login.nonce), "expires_at": {"$gt": now}})
    if not found or "launch" not in found:
        raise Forbidden("the launch was used already, or is too old")
    launch = msgspec.json.decode(found["launch"], type=Launch)
    platforms.get(store, launch.platform)
    return launch


def forget(store: Store, login: Login) -> None:
    store.lti_launches.update_one({"_id": digest(login.nonce)}, {"$unset": {"launch": True}})


def sweep(store: Store, *, now: datetime) -> list[Message]:
    store.lti_launches.delete_many({"expires_at": {"$lte": now}})
    return []
