"""Every route, with every kind of token and with another course's ids."""

import re
from datetime import UTC, datetime

import pytest

from callboard.models.rollout import undeploys
from tests.support.campus import STUDENT, Campus
from tests.support.routes import ANYONE, CLUSTER, OF_CS2, ROUTES, SESSIONS

REFUSALS = (401, 403, 404)  # another course's job is as unknown as one that never was
OF_CS1 = ("run_id", "job_id", "running_job", "queued_job", "file_id", "webhook_id", "token_id")
AUDITED_AS = {"viewing": "admin", "student_session": STUDENT, "classmate_session": "bob"}
NAMES_AN_ID = re.compile(r"[<{](run_id|job_id|file_id|token_id|tie_id|download|table)[>}]")
MUST_BE_RECORDED = re.compile(
    r"^(DELETE|PUT) (?!.*(<rest>|/_cluster/))"
    r"|^POST .*[/_](drain|resume|cancel|regrades?|overrides|versions|(un)?deploy|rollback|scale)$"
)


@pytest.fixture(scope="module")
def _campus():
    return Campus()


@pytest.fixture
def campus(_campus, monkeypatch):
    monkeypatch.setattr(undeploys, "WAIT_SECONDS", 0)
    _campus.reset()
    return _campus


def leaks(campus, reply):
    """What a reply tells of `cs1`."""
    secrets = ["cs1", STUDENT, *(campus.ids[name] for name in OF_CS1)]
    return [secret for secret in secrets if secret in reply.text]


def test_every_route_and_every_kind_of_token_is_in_the_table(campus):
    assert set(campus.rules) == set(ROUTES)
    assert set(campus.tokens) == ANYONE - SESSIONS


@pytest.mark.parametrize("key", ROUTES)
def test_a_route_serves_and_records_those_who_may_call_it_and_refuses_the_rest(campus, key):
    row = ROUTES[key]
    for caller in sorted(campus.callers(key) - row.who):
        reply = campus.call(caller, key, row)
        assert reply.status in REFUSALS, (caller, reply)
        assert STUDENT not in reply.text, caller
    assert not campus.changed()

    for caller in sorted(campus.callers(key) & row.who):
        earlier = campus.store.audit.count_documents({})
        reply = campus.call(caller, key, row)
        assert reply.status == row.status if row.status else reply.status < 400, (caller, reply)
        if caller in OF_CS2 and row.who != ANYONE:
            assert leaks(campus, reply) == []
        if caller in ("classmate", "classmate_session"):
            assert STUDENT not in reply.text
        entries = list(campus.store.audit.find())[earlier:]
        assert [entry["action"] for entry in entries] == ([row.recorded] if row.recorded else [])
        name = AUDITED_AS.get(caller, caller)
        assert all(name in entry["who"] and entry["target"] for entry in entries)
        campus.reset()


@pytest.mark.parametrize(
    "key",
    [key for key, row in ROUTES.items() if "<course>" in key and NAMES_AN_ID.search(f"{key}{row}")],
)
def test_another_courses_ids_are_unknown_under_ones_own_course(campus, key):
    caller = "other_ta" if " /me/" in key else "outsider"
    reply = campus.call(caller, key, ROUTES[key], course="cs2")
    assert reply.status in (400, 404), reply
    assert STUDENT not in reply.text
    assert not campus.changed()


def test_every_route_that_changes_the_fleet_a_grade_or_a_model_is_recorded():
    assert [
        key for key, row in ROUTES.items() if MUST_BE_RECORDED.search(key) and not row.recorded
    ] == []


@pytest.mark.parametrize(
    "key", [key for key, row in ROUTES.items() if row.who == CLUSTER and "/api/v2/" in key]
)
def test_each_route_of_workers_takes_a_machines_credential_but_not_for_another(campus, key):
    assert "wrong_worker" in campus.call("machine", key, ROUTES[key]).text


STILL_TAKEN_WHEN_ARCHIVED = re.compile(
    r"/(un)?archive$|/(preview|matches|gradebook|webhooks)$"
    r"|^DELETE .*/(<course>|<assignment>|roster|<tie_id>)$"
)


@pytest.mark.parametrize(
    "key", [key for key in ROUTES if re.search(r"<course>|/regrades?$", key) and "/api/" in key]
)
def test_an_archived_course_can_be_read_and_deleted_but_not_changed(campus, key):
    archived = {"$set": {"archived_at": datetime(2026, 1, 1, tzinfo=UTC)}}
    campus.store.courses.update_one({"_id": "cs1"}, archived)

    reply = campus.call("student" if "/v2/me/" in key else "operator", key, ROUTES[key])

    if key.startswith("GET") or STILL_TAKEN_WHEN_ARCHIVED.search(key):
        assert reply.status < 400 or reply.status == ROUTES[key].status, reply
        assert "is archived" not in reply.text
    else:
        assert "is archived" in reply.text
