from tests.support.api import client_with


def test_a_courses_token_is_stored_only_as_a_hash(operator, store):
    token = operator.post("/api/v2/courses", json={"name": "cs1"}).json["token"]

    assert token not in str(list(store.tokens.find()))


def test_a_courses_token_lists_only_its_course_and_creates_none(app, operator):
    token = operator.post("/api/v2/courses", json={"name": "cs1"}).json["token"]
    operator.post("/api/v2/courses", json={"name": "cs2"})
    staff = client_with(app, token)

    assert [course["name"] for course in staff.get("/api/v2/courses").json["items"]] == ["cs1"]
    assert staff.post("/api/v2/courses", json={"name": "cs3"}).status_code == 403


def test_pages_join_up(operator):
    for name in "abc":
        operator.post("/api/v2/courses", json={"name": name})

    first = operator.get("/api/v2/courses?limit=2").json
    second = operator.get(f"/api/v2/courses?limit=2&after={first['next']}").json

    assert [course["name"] for course in first["items"] + second["items"]] == ["a", "b", "c"]
    assert second["next"] is None


def test_a_bad_body_names_its_field(operator):
    reply = operator.post("/api/v2/courses", data='{"name": 5}')

    assert reply.status_code == 400
    assert reply.json == {"error": {"code": "invalid", "message": "name: Not a valid string."}}
