import pytest

from callboard.protocol.worker_states import Departure
from callboard.upkeep import worker_lifecycle
from tests.support.api import client_with
from tests.support.health import BROKE, work

WORKER = "/api/v2/workers/w1"


@pytest.fixture(autouse=True)
def _worker(board):
    board.join("w1")


def test_a_row_says_what_the_worker_holds_and_why_it_rests(board, operator):
    board.submit(3)
    board.claim("w1")
    work(board, "w1", BROKE)

    (row,) = operator.get("/api/v2/workers").json["items"]

    assert (row["status"], row["failures"], row["slots_in_use"]) == ("cooling", 1, 1)
    assert (row["reason"], row["probation"], row["flag"]) == ("the sandbox is broken", True, None)
    assert 10 <= row["cooldown_left"] < 20
    assert operator.post(f"{WORKER}/resume").json["status"] == "active"
    assert [line["event"] for line in operator.get(WORKER).json["history"]][-1] == "resumed"


def test_course_staff_see_the_outcomes_of_their_own_course_and_steer_nothing(board, operator, app):
    for course in ("cs1", "cs2"):
        board.submit(course=course)
        work(board, "w1")
    made = operator.post("/api/v2/tokens", json={"course": "cs1", "scope": "admin"})
    staff = client_with(app, made.json["token"])

    assert [each["course"] for each in staff.get(WORKER).json["outcomes"]] == ["cs1"]
    assert len(operator.get(WORKER).json["outcomes"]) == 2
    assert [staff.post(f"{WORKER}/{verb}").status_code for verb in ("drain", "resume")] == [403] * 2


@pytest.mark.parametrize("deadline", [-1, "soon", True, 1e99])
def test_a_wrong_deadline_drains_nothing(operator, deadline):
    assert operator.post(f"{WORKER}/drain", json={"deadline": deadline}).status_code == 400
    assert operator.get(WORKER).json["status"] == "active"


def test_only_a_live_worker_can_be_drained(board, operator):
    assert operator.post(f"{WORKER}/drain").json["status"] == "draining"
    board.wait(30)

    assert operator.post(f"{WORKER}/drain").status_code == 409
    assert operator.post("/api/v2/workers/nobody/drain").status_code == 404


def test_a_broadway_grader_gets_498_while_it_may_not_be_given_work(board, operator, cluster):
    cluster.post("/api/v1/worker/g1", json={"hostname": "old"})
    board.assign(student_pipeline=[{"image": "alpine"}])
    board.submit(3)

    def poll():
        return cluster.get("/api/v1/grading_job/g1").status_code

    assert poll() == 200
    board.wait(30)
    cluster.post("/api/v1/heartbeat/g1")
    assert poll() == 498
    operator.post("/api/v2/workers/g1/resume")
    assert (poll(), poll()) == (200, 498)
    operator.post("/api/v2/workers/g1/drain", json={"deadline": 0})
    board.sweep()
    assert (poll(), board.store.jobs.count_documents({"state": "queued"})) == (498, 3)


def test_a_drain_and_a_resume_are_held_to_what_their_caller_saw(board, operator, clock):
    board.join("w")
    seen = {"registered_at": operator.get("/api/v2/workers/w").json["registered_at"]}

    def post(action, body):
        return operator.post(f"/api/v2/workers/w/{action}", json=body).status_code

    assert post("drain", seen) == 200
    assert post("resume", {"status": "cooling"}) == 409
    worker_lifecycle.leave(board.store, board.worker("w"), Departure.SIGNED_OFF, now=clock())
    assert post("drain", seen) == 200

    clock.advance(1)
    board.join("w")

    assert (post("drain", seen), board.worker("w")["status"]) == (409, "active")
