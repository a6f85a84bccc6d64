import dataclasses

import pytest

from callboard.client import Client, Invalid
from callboard.settings import Settings, broker


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("redis://host", "redis://host"),
        ("rediss://u:p%40@host/1", "rediss://u:p%40@host/1?ssl_cert_reqs=required"),
        ("rediss://host?ssl_cert_reqs=CERT_REQUIRED", "rediss://host?ssl_cert_reqs=required"),
        ("rediss://host?ssl_cert_reqs=none", "rediss://host?ssl_cert_reqs=none"),
    ],
)
def test_a_tls_address_checks_certificates_unless_it_says_otherwise(given, expected):
    assert broker.verified(given) == broker.verified(expected) == expected


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("BROKER_URL", "rediss://host?ssl_cert_reqs=requierd", "ssl_cert_reqs must be one of"),
        ("WORKER_BROKER_URL", "amqp://host", "Must start with redis://"),
        ("CA_FILE", "/nonexistent/ca.pem", "No such file"),
        ("CA_FILE", "/dev/null", "PEM certificates"),
        ("LOG_RETENTION_DAYS", "0", "greater than or equal to 1"),
    ],
)
def test_a_wrong_setting_is_named_with_its_cause(monkeypatch, name, value, cause):
    monkeypatch.setenv(f"CALLBOARD_{name}", value)
    with pytest.raises(Invalid, match=f"CALLBOARD_{name} .*{cause}"):
        Settings.from_env()


def test_a_client_names_a_file_of_authorities_that_it_cannot_read():
    with pytest.raises(Invalid, match="can't read certificates from /dev/null"):
        Client("https://127.0.0.1", "token", ca_file="/dev/null")


def test_workers_are_handed_their_own_address_of_redis(store, cluster):
    store.settings = dataclasses.replace(store.settings, worker_broker_url="redis://worker@broker")
    welcome = cluster.post("/api/v2/workers/a/register", json={"hostname": "h", "slots": 1})
    assert welcome.json["broker_url"] == "redis://worker@broker"
