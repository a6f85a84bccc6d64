"""Fixtures for a real MongoDB and a real Redis, each started once for the whole session."""

import dataclasses
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from callboard.common import limits
from callboard.common.ids import random_id
from callboard.local import servers
from callboard.store import Store, schema
from tasks.app import connect_redis

_RAM_DISK = Path("/dev/shm")


@contextmanager
def running(make_server, parent=None):
    """A server of the caller's own, such as `running(servers.redis)`, free to kill and start."""
    with tempfile.TemporaryDirectory(prefix="callboard-", dir=parent) as folder:
        server = make_server(Path(folder))
        try:
            server.start()
            server.wait_until_ready()
            yield server
        finally:
            server.kill()
            server.remove_socket()


@contextmanager
def fresh_database(mongodb_server, settings):
    """A store on a database that nobody else uses. Its settings hold the database's URL."""
    url = f"{mongodb_server.url}/test_{random_id()}"
    store = Store.connect(dataclasses.replace(settings, mongodb_url=url))
    try:
        yield store
    finally:
        store.db.client.drop_database(store.db)
        store.close()


@pytest.fixture(scope="session")
def mongodb_server():
    """Nothing kills it, so it need not wait for a disk at each index and journaled write."""
    has_room = _RAM_DISK.is_dir() and shutil.disk_usage(_RAM_DISK).free > 4 * limits.GIB
    with running(servers.mongodb, _RAM_DISK if has_room else None) as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    with running(servers.redis) as server:
        yield server


@pytest.fixture
def real_store(mongodb_server, settings):
    with fresh_database(mongodb_server, settings) as store:
        schema.prepare(store)
        yield store


@pytest.fixture
def real_redis(redis_server):
    """A client of the session's Redis, emptied first. Its URL is `redis_server.url`."""
    client = connect_redis(redis_server.url)
    client.flushall()
    yield client
    client.connection_pool.disconnect()
