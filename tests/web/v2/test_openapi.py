"""schemathesis calls every route of `/api/v2`, over a real MongoDB that holds one of everything.

`OPENAPI_EXAMPLES=200` makes it search for longer.
"""

import os

import mongomock
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from callboard.models.rollout import undeploys
from callboard.store import Store, schema
from tests.support import semester
from tests.support.api import CLUSTER_TOKEN, OPERATOR_TOKEN
from tests.support.doubles import FakeClock, RecordingDispatcher
from tests.support.servers import fresh_database
from web.app import create_app
from web.context import Services

EXAMPLES = int(os.environ.get("OPENAPI_EXAMPLES", 6))
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]

schemathesis.serializer.alias("application/zip", "application/octet-stream")


def described(store, clock):
    app = create_app(Services(store, RecordingDispatcher(), clock))
    return app, schemathesis.openapi.from_wsgi("/api/v2/openapi.json", app)


def routes():
    store = Store(mongomock.MongoClient()["unused"], semester.SETTINGS)
    app = create_app(Services(store, RecordingDispatcher()))
    paths = app.test_client().get("/api/v2/openapi.json").json["paths"]
    found = [(method, path) for path in paths for method in paths[path] if method != "parameters"]
    # Reads first and deletions last, so that each finds the records that it is about.
    return sorted(found, key=lambda route: (route[0] != "get", route[0] == "delete"))


@pytest.fixture(scope="module")
def api(mongodb_server):
    with fresh_database(mongodb_server, semester.SETTINGS) as store:
        schema.prepare(store)
        app, description = described(store, clock := FakeClock())
        yield description, semester.fill(app, clock)


@pytest.mark.parametrize(("method", "path"), routes())
def test_no_reply_is_a_crash_or_departs_from_the_description(api, method, path, monkeypatch):
    monkeypatch.setattr(undeploys, "WAIT_SECONDS", 0)  # no worker is there to answer
    description, ids = api
    operation = description[path][method]
    modes = [operation.as_strategy(generation_mode=mode) for mode in GenerationMode]

    @hypothesis_settings(
        max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
    )
    @given(st.one_of(modes), st.sampled_from([True, True, True, False]))
    def call(case, with_known_ids):
        if with_known_ids:
            case.path_parameters |= {
                name: ids[name] for name in case.path_parameters if name in ids
            }
        for token in (OPERATOR_TOKEN, CLUSTER_TOKEN):
            reply = case.call(headers={"Authorization": f"Bearer {token}"})
            case.validate_response(reply, checks=CHECKS)
            if reply.status_code != 403:
                break

    call()
