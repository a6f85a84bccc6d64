"""Checks the token that an LMS signs for a launch.

pylti1p3 checks its form, signature and message. The rest is here, since it reads only the first
audience, ignores `azp`, allows no skew of clocks, and misses that the LMS has a new key.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from jwcrypto.common import JWException
from jwt import PyJWTError
from msgspec import Struct
from pylti1p3.exception import LtiException
from pylti1p3.message_launch import MessageLaunch
from pylti1p3.registration import Registration

from callboard.common import limits
from callboard.common.documents import Json, pack, unpack
from callboard.common.errors import CallboardError, Forbidden, Invalid, Unavailable
from callboard.common.strict_json import parse_json
from callboard.lti import claims, connections
from callboard.store import Store
from callboard.store.records.lti import Platform

_ALGORITHM = "RS256"
_KEYS_KEPT = timedelta(seconds=limits.LTI_KEYS_SECONDS)
_KEYS_FRESH = timedelta(seconds=5)  # so that made-up key ids can't make us hammer the LMS


class _Envelope(Struct):
    iss: str
    aud: str | list[str]
    exp: float
    iat: float
    nonce: str
    azp: str | None = None
    nbf: float = 0


class _KeySet(Struct):
    keys: list[Json]


class _Message(MessageLaunch[Any, Any, Any, Any]):
    def __init__(self, id_token: str) -> None:
        super().__init__(None, None, session_service=object(), cookie_service=object())
        self._id_token = id_token
        self.set_auto_validation(False)
        unchecked: Any = {f"verify_{it}": False for it in ("aud", "exp", "iat", "nbf")}
        self.set_jwt_verify_options(unchecked)

    def _get_request_param(self, key: str) -> str:
        return self._id_token

    def key_id(self) -> str:
        try:
            header = self.validate_jwt_format()._jwt["header"]
        except LtiException:
            raise Invalid("the LMS sent no token that can be read") from None
        if not isinstance(header, dict) or header.get("alg") != _ALGORITHM:
            raise Forbidden(f"the launch is not signed with {_ALGORITHM}")
        return header.get("kid", "")

    def verify(self, keys: list[Json]) -> Mapping[str, Any]:
        key_set: Any = {"keys": keys}
        self._registration = Registration().set_key_set(key_set)
        try:
            self.validate_jwt_signature()
        except (LtiException, JWException, PyJWTError, TypeError):
            raise Forbidden("the launch is not signed by the LMS") from None
        try:
            return self.validate_message().get_launch_data()
        except (LtiException, AttributeError) as error:
            raise Invalid(f"the LMS's launch can't be used: {error}") from None


def verified(
    store: Store, platform: Platform, id_token: str, nonce: str, *, now: datetime
) -> Mapping[str, Any]:
    """Its claims, if the platform made it just now, for us and with this nonce."""
    message = _Message(id_token)
    body = message.verify(_keys(store, platform, message.key_id(), now))
    said, ours = claims.read(body, _Envelope, "launch"), platform["client_id"]
    audiences = [said.aud] if isinstance(said.aud, str) else said.aud
    if said.iss != platform["issuer"]:
        raise Forbidden("the launch is from another LMS than the one that began it")
    if ours not in audiences or (said.azp != ours and (said.azp or len(audiences) > 1)):
        raise Forbidden("the launch is meant for another tool")
    if said.nonce != nonce:
        raise Forbidden("the launch is not the one that this browser began")
    _check_time(said, now.timestamp())
    return body


def _check_time(said: _Envelope, now: float) -> None:
    if not now <= min(said.exp, said.iat + limits.LTI_LAUNCH_SECONDS) + limits.LTI_SKEW_SECONDS:
        raise Forbidden("the launch has expired")
    if not now >= max(said.iat, said.nbf) - limits.LTI_SKEW_SECONDS:
        raise Forbidden("the launch is dated ahead: the LMS's clock or Callboard's is wrong")


def _keys(store: Store, platform: Platform, key_id: str, now: datetime) -> list[Json]:
    """They are fetched again once they are old, and when the LMS names one that is new."""
    if "keys" in platform:
        kept: list[Json] = unpack(platform["keys"])
        is_known = any(key.get("kid") == key_id for key in kept)
        if abs(now - platform["keys_at"]) < (_KEYS_KEPT if is_known else _KEYS_FRESH):
            return kept
    keys = _fetch(platform)
    unchanged = {"_id": platform["_id"], "keys_url": platform["keys_url"]}
    store.lti_platforms.update_one(unchanged, {"$set": {"keys": pack(keys), "keys_at": now}})
    return keys


def _fetch(platform: Platform) -> list[Json]:
    try:
        answer = connections.session(platform).get(platform["keys_url"])
        if not answer.ok:
            raise Unavailable(f"answered {answer.status_code}")
        keys = claims.read(parse_json(answer.content), _KeySet, "key set").keys
    except CallboardError as error:
        raise Unavailable(f"the LMS's keys can't be fetched: {error}") from None
    return [key for key in keys if key.get("kty") == "RSA" and key.get("use", "sig") == "sig"]
