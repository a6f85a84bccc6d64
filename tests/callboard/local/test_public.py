"""`up --public` on loopback. `tests/deploy/test_three_machines.py` has it across a network."""

import socket
import ssl
from contextlib import closing
from datetime import timedelta
from urllib.parse import urlsplit

import pytest
import trustme
from redis import AuthenticationError, ResponseError
from redis import ConnectionError as Disconnected

from callboard.common.clock import utcnow
from callboard.common.errors import Forbidden, Invalid, Unavailable, WorkerRemoved
from callboard.local.public import PublicSystem
from callboard.processes.tls import KeyPair
from callboard.settings import Settings, broker
from tasks.app import connect_redis
from tests.support.servers import fresh_database
from tests.support.waiting import wait_until
from workers import joining
from workers.api import Api

HOST = "127.0.0.1"
OFFER = {"hostname": "h", "slots": 1}
OPTIONS = {"host": HOST, "log_files": True, "inherit_settings": False}


@pytest.fixture(scope="module")
def system(tmp_path_factory, mongodb_server):
    with fresh_database(mongodb_server, Settings()) as store:
        settings = {"mongodb_url": store.settings.mongodb_url}
        folder = tmp_path_factory.mktemp("public")
        with PublicSystem(folder, "localhost", settings=settings, **OPTIONS) as system:
            system.start()
            yield system


def invitation(system, **options):
    return system.client.workers.invite(**options)["line"].split()[3:]


def join(folder, url, code, name):
    return joining.join(Settings(), folder, url, code, name, exact=False)


def registered(system, folder, name):
    """The address of Redis that a new machine is handed."""
    settings = joining.settings_for(Settings(), join(folder, *invitation(system), name), folder)
    api = Api(settings, name)
    with closing(api.transport):
        return broker.verified(api.register(OFFER)["broker_url"], settings.ca_file)


def test_a_wrong_fingerprint_is_refused_before_the_code_is_sent(system, tmp_path):
    url, code = invitation(system)
    with pytest.raises(Forbidden, match="wrong fingerprint"):
        join(tmp_path, url, code[:-64] + "0" * 64, "a")
    with pytest.raises(Unavailable, match="certificate verify failed"):
        join(tmp_path, url, code[:-65], "a")
    with pytest.raises(Invalid, match="must start with https"):
        join(tmp_path, url.replace("https", "http"), code, "a")
    with pytest.raises(Invalid, match="not a join code"):
        join(tmp_path, url, code[:-1], "a")
    assert list(tmp_path.iterdir()) == []
    assert join(tmp_path, url, code, "a").id == "a"


def test_joining_again_needs_no_code_and_does_not_undo_a_removal(system, tmp_path):
    url, code = invitation(system, uses=9)
    first = join(tmp_path, url, code, "b")
    assert join(tmp_path, url, None, "b") == join(tmp_path, url, code, "b") == first
    system.client.workers.remove("b")
    with pytest.raises(WorkerRemoved):
        join(tmp_path, url, code, "b")
    assert join(tmp_path, *invitation(system), "b").credential != first.credential


def test_clones_with_one_name_get_ids_of_their_own(system, tmp_path, monkeypatch):
    url, code = invitation(system, uses=2)
    join(tmp_path / "first", url, code, "c")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    clone = join(joining.folder_for("c"), url, code, "c")
    assert clone.id.startswith("c-")
    assert joining.folder_for(clone.id) == joining.folder_for("c")


def test_each_machine_has_a_redis_user_that_outlasts_a_restart_and_ends_with_it(system, tmp_path):
    gone, stays = (connect_redis(registered(system, tmp_path / each, each)) for each in "de")
    assert gone.llen("worker.d") == 0
    for key in ("worker.e", "submit"):
        with pytest.raises(ResponseError, match="permissions"):
            gone.llen(key)
    connection = gone.connection_pool.get_connection()
    connection.send_command("BRPOP", "worker.d", 0)
    system.client.workers.remove("d")
    with pytest.raises(Disconnected):
        connection.read_response()
    with pytest.raises(AuthenticationError):
        gone.ping()

    def is_let_in():
        try:
            return stays.ping()
        except Disconnected:
            return False

    system.servers["redis"].kill()
    system.servers["redis"].start()
    wait_until(is_let_in, "control to restore the user")
    with pytest.raises(AuthenticationError):
        gone.ping()
    for client in (gone, stays):
        client.connection_pool.disconnect()


def test_web_and_redis_renew_their_certificate_under_the_same_authority(system, monkeypatch):
    trusting = ssl.create_default_context(cafile=system.env["CALLBOARD_CA_FILE"])
    trusting.verify_flags |= ssl.VERIFY_X509_STRICT  # as Python 3.13 has it

    def served(url):
        plain = socket.create_connection((HOST, urlsplit(url).port))
        with trusting.wrap_socket(plain, server_hostname="localhost") as connection:
            return connection.getpeercert()["serialNumber"]

    def serials():
        return {served(system.url), served(system.env["CALLBOARD_WORKER_BROKER_URL"])}

    (first,) = serials()
    system.tend()
    assert serials() == {first}
    system._renew_at -= timedelta(days=61)
    system.tend()
    (second,) = serials()
    assert second != first
    assert system._renew_at > utcnow() + timedelta(days=59)


def test_a_given_certificate_is_checked_first_and_its_own_root_is_trusted(tmp_path):
    authority, cert, key = trustme.CA(), tmp_path / "cert", tmp_path / "key"
    issued = authority.issue_cert("localhost")
    cert.write_bytes(issued.cert_chain_pems[0].bytes() + authority.cert_pem.bytes())
    authority.private_key_pem.write_to_path(key)
    with pytest.raises(Invalid, match="not a PEM certificate and its key"):
        PublicSystem(tmp_path, "localhost", KeyPair(cert, key), **OPTIONS)
    issued.private_key_pem.write_to_path(key)
    with PublicSystem(tmp_path, "localhost", KeyPair(cert, key), **OPTIONS) as system:
        assert system.url == system.public_url
        assert (tmp_path / "ca.pem").read_bytes() == authority.cert_pem.bytes()
