import os

import mongomock
import pytest
from hypothesis import settings as hypothesis_settings

from callboard.settings import Settings
from callboard.store import Store, schema
from tests.support.api import CLUSTER_TOKEN, OPERATOR_TOKEN, client_with
from tests.support.doubles import FakeClock, RecordingDispatcher
from tests.support.grading import Board
from web.app import create_app
from web.context import Services

pytest_plugins = [
    "tests.no_processes",
    "tests.support.servers",  # before the others import it, or its asserts are not rewritten
    "tests.support.browser",
    "tests.support.command",
    "tests.support.fleet",
    "tests.support.homework",
    "tests.support.local_grading",
    "tests.support.podman",
    "tests.support.runtimes",
]
collect_ignore = ["hosts"]  # unless it is named, as by `make test-hosts`

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["DOCKER_HOST"] = "unix:///nonexistent/docker.sock"  # never the user's own daemon

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """This long file would come last, and keep one process busy while the other idles."""
    items.sort(key=lambda item: item.path.name != "test_openapi.py")


@pytest.fixture(autouse=True)
def _own_environment():
    """No test sees the user's fleet, or a flag that an earlier test turned into a variable."""
    before = dict(os.environ)
    for name in [name for name in before if name.startswith("CALLBOARD_")]:
        del os.environ[name]
    yield
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture
def settings():
    return Settings(token=OPERATOR_TOKEN, cluster_token=CLUSTER_TOKEN, broker_url="redis://broker")


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def store(settings):
    """On mongomock: for single-threaded rules only."""
    store = Store(mongomock.MongoClient(tz_aware=True)["callboard"], settings)
    schema.prepare(store)
    return store


@pytest.fixture
def dispatcher():
    return RecordingDispatcher()


@pytest.fixture(scope="session")
def shared_app():
    """Its routes take longer to build than most tests do to run. All its state is in `Services`."""
    return create_app(None)


@pytest.fixture
def app(shared_app, store, dispatcher, clock):
    shared_app.extensions["callboard"] = Services(store, dispatcher, clock)
    return shared_app


@pytest.fixture
def operator(app):
    return client_with(app, OPERATOR_TOKEN)


@pytest.fixture
def cluster(app):
    return client_with(app, CLUSTER_TOKEN)


@pytest.fixture
def board(store, clock):
    return Board(store, clock)
