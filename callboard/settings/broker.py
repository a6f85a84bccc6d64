"""One spelling of Redis's address that Celery's broker, its backend and redis-py all read alike."""

from urllib.parse import parse_qsl, quote, urlencode

from callboard.common.errors import Invalid

_CERTIFICATE_CHECKS = ("required", "optional", "none")


def verified(url: str, ca_file: str | None = None) -> str:
    """A `rediss://` URL checks the server's certificate, unless it says that it should not.

    Left as people write it, kombu would check nothing, and Celery's backend would refuse it.
    """
    if not url.startswith("rediss://"):
        return url
    address, _, query = url.partition("?")
    options = dict(parse_qsl(query))
    check = options.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    if check not in _CERTIFICATE_CHECKS:  # kombu takes any other word for `none`
        raise Invalid(f"ssl_cert_reqs must be one of {', '.join(_CERTIFICATE_CHECKS)}")
    options["ssl_cert_reqs"] = check
    if ca_file:
        options["ssl_ca_certs"] = ca_file
    return f"{address}?{urlencode(options, quote_via=quote)}"
