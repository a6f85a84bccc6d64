from datetime import UTC, datetime

import pytest
from flask import request, request_started

from callboard.common.documents import pack
from callboard.common.errors import Invalid, NotFound, Overloaded
from callboard.models.records import Version
from callboard.predictions.predictor import Prediction, Predictor
from callboard.predictions.routes import Route
from tests.support.api import CLUSTER_TOKEN, OPERATOR_TOKEN, client_with


def test_a_call_for_one_runtime_is_refused_while_a_replica_of_another_may_answer():
    now = datetime(2026, 1, 1, tzinfo=UTC)
    versions = {
        number: Version(f"id-{number}", number, now, packed_spec=pack({"runtime": runtime}))
        for number, runtime in {1: "python", 2: "embedding"}.items()
    }
    rolling = Route("id", "m", "DEPLOYING", versions, frozenset(versions), ready=(1, 2))

    with pytest.raises(Invalid, match="has the runtime 'python'"):
        rolling.spec(None, ["embedding"])
    assert rolling.spec(2, ["embedding"]) == {"runtime": "embedding"}


@pytest.mark.parametrize(
    ("token", "name", "body", "status"),
    [
        (OPERATOR_TOKEN, "echo", '{"a": "é"}', 200),
        (OPERATOR_TOKEN, "echo", "{", 400),
        (OPERATOR_TOKEN, "none", "{}", 404),
        (OPERATOR_TOKEN, "crashes", "{}", 500),
        (OPERATOR_TOKEN, "busy", "{}", 429),
        (CLUSTER_TOKEN, "echo", "{}", 403),
        ("wrong", "echo", "{}", 401),
        ("", "echo", "{}", 401),
    ],
)
def test_the_express_way_answers_just_as_flask_does(app, monkeypatch, token, name, body, status):
    def predict(_, name, body, **options):
        errors = {"none": NotFound("no"), "crashes": KeyError(), "busy": Overloaded("later")}
        if name in errors:
            raise errors[name]
        return Prediction(1, "w1", body, 0)

    monkeypatch.setattr(Predictor, "predict", predict)
    through_flask = []
    client, url = client_with(app, token), f"/api/v2/models/{name}/predict"

    with request_started.connected_to(lambda _: through_flask.append(request.query_string)):
        express, usual = (client.post(url + query, data=body) for query in ("", "?timeout=5"))

    assert through_flask == [b"timeout=5"]
    assert (express.status_code, usual.status_code) == (status, status)
    assert (express.data, dict(express.headers)) == (usual.data, dict(usual.headers))
