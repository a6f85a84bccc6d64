"""Where calls to an LMS may go: only to the hosts with which the operator registered it."""

import re
from ipaddress import ip_address
from urllib.parse import urlsplit

from callboard.common import limits
from callboard.common.errors import Forbidden, Invalid
from callboard.common.http_calls import Address
from callboard.common.text import quoted
from callboard.store.records.lti import Platform

# A browser and Python must read the same host in it, so it has no user and no backslash.
_URL = re.compile(r"https?://[-\w.:\[\]]+([/?][!-\[\]-~]*)?", re.ASCII)


def parse(url: str) -> Address:
    refusal = f"{quoted(url)} is not an address such as https://lms.example.edu/path"
    if len(url) > limits.LTI_URL_LENGTH or not _URL.fullmatch(url):
        raise Invalid(refusal)
    try:
        parts = urlsplit(url)
        secure, host, port = parts.scheme == "https", parts.hostname or "", parts.port
        host.encode("idna")
    except ValueError:
        raise Invalid(refusal) from None
    if not host or not (secure or _is_loopback(host)):
        raise Invalid(refusal)
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    return Address(secure, host, port or (443 if secure else 80), target)


def allowed(platform: Platform, url: str) -> Address:
    """The URL's parts, if they are the platform's. The caller connects to exactly these."""
    address = parse(url)
    registered = [platform["auth_url"], platform["token_url"], platform["keys_url"]]
    if _origin(address) not in [_origin(parse(it)) for it in registered + platform["service_urls"]]:
        raise Forbidden(
            f"{quoted(address.host)}, port {address.port}, is not a host of the LMS "
            f"{quoted(platform['_id'])}; the operator can add it with --service-url"
        )
    return address


def _origin(address: Address) -> tuple[bool, str, int]:
    return address.secure, address.host, address.port


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
