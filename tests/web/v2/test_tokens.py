import re

import pytest

from tests.support.api import client_with


@pytest.fixture
def staff(app, operator):
    operator.post("/api/v2/courses", json={"name": "cs2"})
    return client_with(app, operator.post("/api/v2/courses", json={"name": "cs1"}).json["token"])


def create(client, **body):
    return client.post("/api/v2/tokens", json=body)


def test_a_stranger_is_refused_before_the_body_is_read(app):
    assert create(app.test_client(), scope="nonsense").status_code == 401


def test_a_stranger_is_told_how_to_authenticate(app):
    assert app.test_client().get("/api/v2/runs").headers["WWW-Authenticate"] == "Bearer"


def test_a_token_works_until_the_moment_it_is_revoked(app, staff):
    created = create(staff, scope="query", course="cs1").json
    holder = client_with(app, created["token"])
    assert holder.get("/api/v2/runs").status_code == 200

    staff.delete(f"/api/v2/tokens/{created['id']}")

    assert holder.get("/api/v2/runs").status_code == 401


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"scope": "admin", "course": "cs2"}, 403),
        ({"scope": "operator"}, 403),
        ({"scope": "predict"}, 403),
        ({"scope": "operator", "course": "cs1"}, 400),
        ({"scope": "cluster", "course": "cs1"}, 400),
    ],
)
def test_staff_make_no_token_that_reaches_beyond_their_course(staff, body, status):
    assert create(staff, **body).status_code == status


def test_staff_see_and_revoke_only_their_courses_tokens(operator, staff):
    others = create(operator, scope="query", course="cs2").json

    listed = staff.get("/api/v2/tokens").json["items"]

    assert [(token["course"], "token" in token) for token in listed] == [("cs1", False)]
    assert staff.delete(f"/api/v2/tokens/{others['id']}").status_code == 404


def test_what_was_done_is_recorded_by_name_and_what_was_refused_is_not(app, operator, staff, clock):
    clock.advance(1)  # entries of one millisecond have no order
    ada = create(operator, scope="admin", course="cs1", name="ada").json
    clock.advance(1)
    client_with(app, ada["token"]).delete("/api/v2/tokens/unknown")
    client_with(app, ada["token"]).delete(f"/api/v2/tokens/{ada['id']}")

    entries = operator.get("/api/v2/audit").json["items"]

    assert [(entry["who"], entry["action"], entry["target"]) for entry in entries[:2]] == [
        ("ada", "token.revoke", ada["id"]),
        ("operator", "token.create", "cs1/admin"),
    ]
    assert {entry["action"] for entry in entries[2:]} == {"course.create"}
    assert staff.get("/api/v2/audit").status_code == 403


def test_the_api_docs_need_no_token_and_load_nothing_from_another_host(app):
    anyone = client_with(app, None)

    page = anyone.get("/api/v2/docs/").text

    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert assets
    assert all(asset.startswith("/api/v2/docs/") for asset in assets)
    assert all(anyone.get(asset, buffered=True).status_code == 200 for asset in assets)
    assert "/api/v2/tokens" in anyone.get("/api/v2/openapi.json").json["paths"]
