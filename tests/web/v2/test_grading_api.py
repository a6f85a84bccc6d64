import pytest

from callboard.common import limits
from tests.support.api import client_with
from tests.support.grading import STAGE

ASSIGNMENT = "/api/v2/courses/cs1/assignments/hw"


@pytest.fixture
def staff(app, operator):
    staff = client_with(app, operator.post("/api/v2/courses", json={"name": "cs1"}).json["token"])
    assert staff.put(ASSIGNMENT, json={"student_pipeline": [STAGE]}).status_code == 200
    return staff


@pytest.fixture
def graded(staff, cluster):
    """The ids of a run and of its one job, graded through the workers' routes."""
    run = staff.post(f"{ASSIGNMENT}/runs", json={"students_env": [{}]}).json
    offer = {"hostname": "lab", "slots": 1, "abilities": ["bubblewrap"]}
    welcome = cluster.post("/api/v2/workers/w1/register", json=offer).json
    job = cluster.post("/api/v2/workers/w1/claim", json=welcome).json["job"]
    report = {"lease": job["lease"], "status": "graded", "success": True, "stdout": "ok"}
    assert cluster.post(f"/api/v2/jobs/{job['id']}/report", json=report).status_code == 204
    return run["id"], job["id"]


def test_staff_read_the_result_its_log_and_the_worker_that_gave_it(staff, graded):
    run, job = graded

    assert staff.get(f"/api/v2/runs/{run}").json["state"] == "complete"
    assert staff.get(f"/api/v2/jobs/{job}").json["attempts"][0]["worker"] == "w1"
    assert staff.get(f"/api/v2/jobs/{job}/log").json == {"stdout": "ok", "stderr": ""}
    assert [row["id"] for row in staff.get("/api/v2/workers").json["items"]] == ["w1"]


def test_no_course_sees_anothers_data(app, operator, graded):
    run, job = graded
    other = client_with(app, operator.post("/api/v2/courses", json={"name": "cs2"}).json["token"])

    for path in (f"runs/{run}", f"runs/{run}/jobs", f"jobs/{job}", f"jobs/{job}/log"):
        assert other.get(f"/api/v2/{path}").status_code == 404
    assert other.get("/api/v2/runs").json["items"] == []
    assert other.get("/api/v2/runs?course=cs1").status_code == 403
    assert other.get(ASSIGNMENT).status_code == 403


@pytest.mark.parametrize(
    ("body", "status", "names"),
    [
        (b"{", 400, "not valid JSON"),
        (b"\xff\xfe\xfd", 400, "not valid JSON"),
        (b"[]", 400, "Invalid input type"),
        (b"", 400, "students_env: Missing data"),
        (b'{"students_env": [1]}', 400, "students_env.0: Not a valid mapping"),
        (b'{"students_env": [{"A": NaN}]}', 400, "NaN"),
        (b'{"students_env": [{"A": -1e400}]}', 400, "too large"),
        (b'{"students_env": [], "a\\nb": 1}', 400, "'a\\nb': Unknown field"),
        (b"[" * 100_000, 400, "nested"),
        (b" " * (limits.JSON_BODY_BYTES + 1), 413, "16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_body_gets_one_line_and_stores_nothing(staff, store, body, status, names):
    reply = staff.post(f"{ASSIGNMENT}/runs", data=body)

    assert reply.status_code == status
    assert names in reply.json["error"]["message"]
    assert "\n" not in reply.json["error"]["message"]
    assert store.runs.count_documents({}) == 0


def test_a_refused_configuration_leaves_the_last_one(staff):
    reply = staff.put(ASSIGNMENT, json={"student_pipeline": [{**STAGE, "memory": "lots"}]})

    assert "student_pipeline.0.memory" in reply.json["error"]["message"]
    assert staff.get(ASSIGNMENT).json["config"] == {"student_pipeline": [STAGE]}


@pytest.mark.parametrize(
    ("method", "path", "code"),
    [
        ("GET", "/api/v2/runs/nope", "not_found"),
        ("GET", "/api/v2/nope", "not_found"),
        ("DELETE", "/api/v2/runs", "method_not_allowed"),
        ("GET", "/api/v2/runs?stat=running", "invalid"),
        ("POST", "/api/v2/workers/w1/claim", "forbidden"),
    ],
)
def test_every_refusal_has_the_one_shape(operator, method, path, code):
    reply = operator.open(path, method=method)

    assert set(reply.json) == {"error"}
    assert set(reply.json["error"]) == {"code", "message"}
    assert reply.json["error"]["code"] == code
