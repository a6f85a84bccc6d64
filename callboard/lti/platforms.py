"""The LMSs that the operator has registered."""

from collections.abc import Sequence
from typing import cast

from callboard.common import limits
from callboard.common.errors import Conflict, Forbidden, Invalid, NotFound, TooLarge
from callboard.common.text import checked_name, listed, quoted
from callboard.lti import addresses
from callboard.protocol.lti import Kind, Vouched
from callboard.store import Store
from callboard.store.paging import Cursor, Page, page
from callboard.store.records.lti import Platform

# `{}` is the site's address. Every Canvas has one issuer, unless its keepers changed it.
_USUAL = {
    Kind.CANVAS: {
        "issuer": "https://canvas.instructure.com",
        "auth_url": "{}/api/lti/authorize_redirect",
        "token_url": "{}/login/oauth2/token",
        "keys_url": "{}/api/lti/security/jwks",
    },
    Kind.MOODLE: {
        "issuer": "{}",
        "auth_url": "{}/mod/lti/auth.php",
        "token_url": "{}/mod/lti/token.php",
        "keys_url": "{}/mod/lti/certs.php",
    },
}
_URLS = ("auth_url", "token_url", "keys_url")


def register(
    store: Store,
    name: str,
    *,
    client_id: str,
    deployments: Sequence[str],
    kind: Kind = Kind.OTHER,
    site: str | None = None,
    service_urls: Sequence[str] = (),
    vouches_for: Sequence[Vouched] = (),
    **given: str,
) -> Platform:
    """Add it, or replace the one of that name. `given` are its issuer and its three URLs."""
    usual = _USUAL.get(kind, {}) if site else {}
    where = {field: it.format((site or "").rstrip("/")) for field, it in usual.items()} | given
    if missing := [field for field in ("issuer", *_URLS) if not where.get(field)]:
        raise Invalid(f"give the site of a Canvas or a Moodle, or else {', '.join(missing)}")
    services = list(dict.fromkeys(filter(None, [site, *service_urls])))
    for url in [*services, *(where[field] for field in _URLS)]:
        addresses.parse(url)
    details = {
        "_id": checked_name("the LMS's name", name),
        "kind": kind,
        "client_id": client_id,
        "deployments": sorted(set(deployments)),
        "service_urls": services,
        "vouches_for": list(vouches_for or _usually_vouched(kind)),
    }
    platform = cast(Platform, details | where)
    _check_room(store, platform)
    store.lti_platforms.replace_one({"_id": name}, platform, upsert=True)
    return platform


def _usually_vouched(kind: Kind) -> list[Vouched]:
    """Canvas has a number from the registry. In Moodle, people can type their own."""
    return list(Vouched) if kind is Kind.CANVAS else [Vouched.LOGIN, Vouched.EMAIL]


def _check_room(store: Store, platform: Platform) -> None:
    others = {"_id": {"$ne": platform["_id"]}}
    same = {"issuer": platform["issuer"], "client_id": platform["client_id"]}
    if twin := store.lti_platforms.find_one(others | same):
        raise Conflict(f"the LMS {quoted(twin['_id'])} has that issuer and client id")
    if store.lti_platforms.count_documents(others) >= limits.LTI_PLATFORMS:
        raise TooLarge(f"at most {limits.LTI_PLATFORMS} LMSs can be registered")
    before = store.lti_platforms.find_one({"_id": platform["_id"]})
    if before and before["issuer"] != platform["issuer"]:
        _require_untied(store, platform["_id"], "given another issuer")


def get(store: Store, name: str) -> Platform:
    if found := store.lti_platforms.find_one({"_id": name}):
        return found
    raise NotFound(f"no LMS is registered as {quoted(name)}")


def calling(store: Store, issuer: str, client_id: str | None) -> Platform:
    """The one that begins a launch. It need not give its client id, if it has only one."""
    named = {"issuer": issuer} | ({"client_id": client_id} if client_id else {})
    found = list(store.lti_platforms.find(named, limit=2))
    if len(found) != 1:
        raise Forbidden(
            f"this LMS is not registered with Callboard: its issuer is {quoted(issuer)}, "
            f"and its client id {quoted(client_id) if client_id else 'was not given'}"
        )
    return found[0]


def listing(store: Store, cursor: Cursor) -> Page[Platform]:
    return page(store.lti_platforms, {}, cursor)


def remove(store: Store, name: str) -> None:
    get(store, name)
    _require_untied(store, name, "removed")
    store.lti_platforms.delete_one({"_id": name})


def _require_untied(store: Store, name: str, what: str) -> None:
    if tied := store.lti_ties.distinct("course", {"platform": name}):
        raise Conflict(f"the LMS {quoted(name)} can't be {what} while it is tied to {listed(tied)}")
