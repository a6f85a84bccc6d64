"""Where webhooks may go.

A name is allowed by name and an address by address. DNS has no say, so no answer from it can
turn a name that the operator never listed into an allowed one.
"""

import re
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from urllib.parse import urlsplit

from marshmallow import ValidationError

from callboard.common.errors import Forbidden, Invalid
from callboard.common.http_calls import Address
from callboard.common.text import quoted

_DEFAULT_PORTS = {"http": 80, "https": 443}
_NAME = re.compile(r"(?:[-\w]{1,63}\.)*[a-z][-\w]{0,62}", re.ASCII)
_WITH_PORT = re.compile(r"(?:\[(.+)\]|([^:]+))(?::([0-9]{1,5}))?")


@dataclass(frozen=True)
class _Entry:
    hosts: str | IPv4Network | IPv6Network
    port: int | None

    def covers(self, address: Address) -> bool:
        if self.port not in (None, address.port):
            return False
        if not isinstance(self.hosts, str):
            return _is_ip(address.host) and ip_address(address.host) in self.hosts
        if self.hosts.startswith("*."):
            return bool(_NAME.fullmatch(address.host)) and address.host.endswith(self.hosts[1:])
        return address.host == self.hosts


def allowed(url: str, allow_list: str | None) -> Address:
    """The URL's parts, if the operator allows it. The sender connects to exactly these."""
    address = _parse(url)
    if not any(entry.covers(address) for entry in parse_allow_list(allow_list or "")):
        raise Forbidden(
            f"webhooks may not go to {quoted(address.host)}, port {address.port}; "
            "the operator allows hosts with CALLBOARD_WEBHOOK_HOSTS"
        )
    return address


def parse_allow_list(text: str) -> list[_Entry]:
    return [_entry(each) for each in text.lower().replace(",", " ").split()]


def _entry(text: str) -> _Entry:
    hosts, port = text, None
    if match := _WITH_PORT.fullmatch(text):
        hosts, port = match[1] or match[2], int(match[3]) if match[3] else None
    if _NAME.fullmatch(hosts.removeprefix("*.")):
        return _Entry(hosts, port)
    try:
        return _Entry(ip_network(hosts), port)
    except ValueError:
        raise ValidationError(
            f"{quoted(text)} is not like lms.example.edu, *.example.edu:8443 or 10.1.0.0/16."
        ) from None


def _parse(url: str) -> Address:
    refusal = f"{quoted(url)} can't be a webhook's URL"
    if not re.fullmatch(r"[!-~]+", url):
        raise Invalid(f"{refusal}: percent-encode spaces and whatever is not ASCII")
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError as error:
        raise Invalid(f"{refusal}: {error}") from None
    if parts.scheme not in _DEFAULT_PORTS or not parts.hostname:
        raise Invalid(f"{refusal}: it must start with http:// or https:// and a host")
    if parts.username is not None:
        raise Invalid("a webhook's URL can't hold a user or password; check the signature instead")
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    port = _DEFAULT_PORTS[parts.scheme] if port is None else port
    return Address(parts.scheme == "https", parts.hostname, port, target)


def _is_ip(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True
