from datetime import UTC, datetime

import pytest
from flask import request, request_started

from callboard.access import tokens
from callboard.common.documents import pack
from callboard.common.errors import Invalid, NotFound, Overloaded
from callboard.models.records import Model, ModelState, Replica, ReplicaState, Version
from callboard.predictions.predictor import Prediction, Predictor
from callboard.predictions.routes import Route
from callboard.protocol.scopes import Scope
from tests.support.api import CLUSTER_TOKEN, OPERATOR_TOKEN, client_with


def test_a_call_for_one_runtime_is_refused_while_a_replica_of_another_may_answer():
    now = datetime(2026, 1, 1, tzinfo=UTC)
    versions = [
        Version(f"id-{number}", number, now, packed_spec=pack({"runtime": runtime}))
        for number, runtime in {1: "python", 2: "embedding"}.items()
    ]
    replicas = [Replica(str(n), "w", "1", n, 0, ReplicaState.READY, now) for n in (1, 2)]
    rolling = Route(Model("id", "m", now, versions=versions, replicas=replicas))

    with pytest.raises(Invalid, match="has the runtime 'python'"):
        rolling.spec(None, ["embedding"])
    assert rolling.spec(2, ["embedding"]) == {"runtime": "embedding"}


@pytest.fixture(params=["direct", "flask"])
def post(request, app):
    """Calls the route by one of its two paths, and checks that the call took that one."""
    query = "?timeout=5" if request.param == "flask" else ""

    def post(token, name, body):
        seen_by_flask = []
        with request_started.connected_to(seen_by_flask.append):
            reply = client_with(app, token).post(f"/api/v2/models/{name}/predict{query}", data=body)
        assert len(seen_by_flask) == (request.param == "flask")
        return reply

    return post


@pytest.fixture
def echoing(monkeypatch):
    def predict(_, name, body, **options):
        errors = {"none": NotFound("no"), "crashes": KeyError(), "busy": Overloaded("later")}
        if name in errors:
            raise errors[name]
        return Prediction(1, "w1", body, 0)

    monkeypatch.setattr(Predictor, "predict", predict)


def test_only_the_operator_and_a_predict_token_may_predict(app, store, clock, post):
    tokens.grant(store, "caller", Scope.PREDICT, None, now=clock())
    callers = [OPERATOR_TOKEN, "caller", CLUSTER_TOKEN, "wrong"]

    assert [post(token, "none", "{}").status_code for token in callers] == [404, 404, 403, 401]
    assert client_with(app, "caller").post("/api/v2/courses", json={"name": "a"}).status_code == 403
    assert "not valid JSON" in post("caller", "none", "{").json["error"]["message"]


def limited(operator, **limits):
    return operator.post("/api/v2/tokens", json={"scope": "predict", **limits})


def test_a_token_for_one_model_calls_no_other_by_any_protocol(app, operator, post, echoing):
    token = limited(operator, models=["echo"]).json["token"]
    caller = client_with(app, token)

    assert post(token, "echo", "{}").status_code == 200
    refused = [
        post(token, "other", "{}"),
        caller.post("/v1/embeddings", json={"model": "other", "input": "a"}),
        caller.post("/v2/models/other/infer", json={}),
        caller.get("/v2/models/other"),
        caller.post("/_plugins/_ml/models/other/_predict", json={}),
    ]
    assert [reply.status_code for reply in refused] == [403] * 5
    assert "may call only 'echo'" in refused[0].text


def test_a_token_is_held_to_its_rate_until_its_period_ends(operator, post, echoing, dispatcher):
    first, second = (limited(operator, rate="2/min").json["token"] for _ in range(2))

    replies = [post(token, "echo", "{}") for token in (first, first, first, second)]

    assert [reply.status_code for reply in replies] == [200, 200, 429, 200]
    assert replies[2].json["error"]["code"] == "rate_limited"
    assert 50 < int(replies[2].headers["Retry-After"]) <= 60
    dispatcher.redis.delete(*dispatcher.redis.keys("predict.rate.*"))
    assert post(first, "echo", "{}").status_code == 200


@pytest.mark.parametrize(
    "limits",
    [{"rate": "fast"}, {"rate": "0/s"}, {"models": []}, {"scope": "metrics", "rate": "1/s"}],
)
def test_a_limit_that_means_nothing_is_refused(operator, limits):
    assert limited(operator, **limits).status_code == 400


def test_a_timeout_of_zero_is_refused(operator):
    reply = operator.post("/api/v2/models/none/predict?timeout=0", json={})

    assert "timeout" in reply.json["error"]["message"]


def test_the_answer_says_who_gave_it(post, echoing):
    reply = post(OPERATOR_TOKEN, "echo", '{"a": "é"}')

    assert reply.json == {"version": 1, "worker": "w1", "output": {"a": "é"}}


def test_a_model_that_is_not_deployed_is_refused(post, store, clock):
    model = Model("id", "idle", clock(), state=ModelState.REGISTERED)
    store.models.insert_one(model.to_doc())

    reply = post(OPERATOR_TOKEN, "idle", "{}")

    assert reply.status_code == 409
    assert "its state is REGISTERED" in reply.json["error"]["message"]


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
def test_the_express_way_answers_just_as_flask_does(app, echoing, token, name, body, status):
    through_flask = []
    client, url = client_with(app, token), f"/api/v2/models/{name}/predict"

    with request_started.connected_to(lambda _: through_flask.append(request.query_string)):
        express, usual = (client.post(url + query, data=body) for query in ("", "?timeout=5"))

    assert through_flask == [b"timeout=5"]
    assert (express.status_code, usual.status_code) == (status, status)
    assert (express.data, dict(express.headers)) == (usual.data, dict(usual.headers))
