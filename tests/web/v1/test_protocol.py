"""Envelopes, tokens, CORS and bodies."""

import pytest
from pymongo.errors import ServerSelectionTimeoutError

from callboard.access import tokens
from callboard.common import limits
from callboard.jobs import positions
from callboard.protocol.scopes import Scope
from tests.support.api import CLUSTER_TOKEN, OPERATOR_TOKEN, client_with
from tests.support.broadway import SIMPLE, data, refusal

ID = "0" * 24
ADMIN_ROUTES = [
    ("GET", "grading_config/{}/hw"),
    ("POST", "grading_config/{}/hw"),
    ("POST", "grading_run/{}/hw"),
    ("GET", f"grading_run_env/{{}}/{ID}"),
    ("GET", f"grading_job_log/{{}}/{ID}"),
    ("GET", "worker/{}/all"),
    ("GET", "queue/{}/length"),
]
QUERY_ROUTES = [
    ("GET", f"grading_run_status/{{}}/{ID}"),
    ("GET", f"queue/{{}}/{ID}/position"),
    ("GET", f"stream/{{}}/{ID}"),
]
WORKER_ROUTES = [("GET", "grading_job/{}"), ("POST", "grading_job/{}"), ("POST", "heartbeat/{}")]
MALFORMED = "Input is malformed; could not decode JSON object."


@pytest.fixture
def call(v1):
    def call(route, name, token, **options):
        method, path = route
        client = client_with(v1.app, token)
        return client.open(f"/api/v1/{path.format(name)}", method=method, **options)

    return call


def test_a_course_route_checks_format_then_course_then_token_before_the_body(call):
    for route in ADMIN_ROUTES + QUERY_ROUTES:
        assert refusal(call(route, "nope", None, data="{")) == (401, "invalid token format")
        for token in ("wrong", OPERATOR_TOKEN):
            assert refusal(call(route, "nope", token, data="{")) == (401, "course not found")
        for token in ("wrong", "cs2-admin", CLUSTER_TOKEN):
            assert refusal(call(route, "cs1", token, data="{")) == (401, "invalid token")
        for token in ("cs1-admin", "shared", OPERATOR_TOKEN):
            assert call(route, "cs1", token).status_code in (200, 400)
        assert (call(route, "cs1", "cs1-query").status_code == 401) == (route in ADMIN_ROUTES)


@pytest.mark.parametrize("header", ["shared", "bearer shared", "Bearer  shared", "Bearer shared x"])
def test_the_header_is_bearer_and_exactly_one_space(call, header):
    reply = call(ADMIN_ROUTES[-1], "cs1", None, headers={"Authorization": header})
    assert refusal(reply) == (401, "invalid token format")


@pytest.mark.parametrize("route", [*WORKER_ROUTES, ("POST", "worker/{}")])
def test_a_worker_route_needs_the_cluster_token(call, route):
    assert refusal(call(route, "g", None)) == (401, "invalid token format")
    for token in ("cs1-admin", OPERATOR_TOKEN):
        assert refusal(call(route, "g", token)) == (401, "invalid token")


@pytest.mark.parametrize("route", WORKER_ROUTES)
def test_a_worker_route_refuses_an_unknown_id_and_a_callboard_workers(call, board, route):
    board.join("native")
    for worker_id in ("unknown", "native"):
        assert refusal(call(route, worker_id, CLUSTER_TOKEN)) == (401, "worker not found")


def test_a_submit_token_starts_runs_and_reads_nothing(v1, store, clock):
    tokens.grant(store, "starter", Scope.SUBMIT, "cs1", now=clock())
    v1.cs1.start()
    starter = v1.front_end("cs1", "starter")

    run = data(starter.post("grading_run", "hw", {"students_env": [{}]}))["grading_run_id"]

    assert refusal(starter.get("grading_run_status", run)) == (401, "invalid token")


def test_a_preflight_needs_no_token(call):
    for route in ADMIN_ROUTES + QUERY_ROUTES + WORKER_ROUTES:
        reply = call(("OPTIONS", route[1]), "cs1", None)
        assert (reply.status_code, reply.headers["Access-Control-Allow-Origin"]) == (204, "*")
        assert "Authorization" in reply.headers["Access-Control-Allow-Headers"]


def test_successes_and_refusals_are_json_for_any_origin(v1):
    for reply in (v1.cs1.get("queue", "length"), v1.cs1.get("grading_config", "none")):
        assert reply.headers["Access-Control-Allow-Origin"] == "*"
        assert reply.headers["Content-Type"] == "application/json"


@pytest.mark.parametrize("path", ["nothing", "grading_config/cs1/a.b", "queue/cs1/length/"])
def test_an_unknown_route_is_html_without_cors(call, path):
    reply = call(("GET", path), "", "cs1-admin")
    assert (reply.status_code, reply.mimetype) == (404, "text/html")
    assert "Access-Control-Allow-Origin" not in reply.headers


def test_a_wrong_method_has_the_error_envelope(call):
    reply = call(("PUT", "queue/{}/length"), "cs1", "cs1-admin")
    assert reply.json == {"status": "error", "message": "Method Not Allowed", "code": 405}


def test_head_hands_out_no_job(v1, call):
    v1.cs1.start()
    v1.grader("g")
    assert call(("HEAD", "grading_job/{}"), "g", CLUSTER_TOKEN).status_code == 405
    assert data(v1.cs1.get("queue", "length")) == {"length": 1}


@pytest.mark.parametrize(
    ("error", "code", "message"),
    [
        (KeyError("secret"), 500, "Internal Server Error"),
        (ServerSelectionTimeoutError("secret"), 503, "Service Unavailable"),
    ],
)
def test_a_crash_or_an_outage_has_the_error_envelope(v1, monkeypatch, error, code, message):
    def fail(*_):
        raise error

    monkeypatch.setattr(positions, "length", fail)
    reply = v1.cs1.get("queue", "length")
    assert reply.status_code == code
    assert reply.json == {"status": "error", "message": message, "code": code}


@pytest.mark.parametrize("content_type", [None, "text/plain", "application/x-www-form-urlencoded"])
def test_a_body_is_json_whatever_its_type(v1, content_type):
    body = '{"student_pipeline": [{"image": "é"}]}'.encode()
    reply = v1.cs1.client.post(
        "/api/v1/grading_config/cs1/hw", data=body, content_type=content_type
    )
    assert data(reply) is None
    assert data(v1.cs1.get("grading_config", "hw"))["student_pipeline"] == [{"image": "é"}]


@pytest.mark.parametrize("body", [b"", b"{", b'{"env": {"A": "\xff"}}', "{}".encode("utf-16")])
def test_a_malformed_body_has_broadways_sentence_as_data(v1, body):
    reply = v1.cs1.client.post("/api/v1/grading_config/cs1/hw", data=body)
    assert (reply.status_code, reply.json) == (400, {"status": "fail", "data": MALFORMED})


@pytest.mark.parametrize(
    ("route", "body", "named"),
    [
        ("grading_config", {**SIMPLE, "labels": {}}, "labels"),
        ("grading_config", {"student_pipeline": [{"image": "a", "timeout": "5"}]}, "timeout"),
        ("grading_run", {"students_env": [{}], "priority": "student"}, "priority"),
        ("grading_run", {"students_env": ["a"]}, "students_env"),
        ("grading_run", {}, "students_env"),
    ],
)
def test_a_schema_violation_is_a_string_that_names_the_field(v1, route, body, named):
    reply = v1.cs1.post(route, "hw", body)
    assert (reply.status_code, reply.json["status"]) == (400, "fail")
    assert isinstance(reply.json["data"], str)
    assert named in reply.json["data"]


def test_a_body_past_its_limit_is_refused_unread(v1):
    v1.grader("g")
    too_long = {"CONTENT_LENGTH": str(limits.REPORT_BODY_BYTES + 1)}
    cluster = client_with(v1.app, CLUSTER_TOKEN)
    reply = cluster.post("/api/v1/grading_job/g", data="{", environ_overrides=too_long)
    assert refusal(reply) == (413, "the request body is over the limit of 128 MiB")
