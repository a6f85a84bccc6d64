import pytest

from callboard.blame import standings
from tests.support.api import client_with
from tests.support.classes import SHELL_AUTOGRADER, Worker, zipped


class Homework:
    """The assignment `cs1/hw`, as its staff see it."""

    def __init__(self, staff, clock):
        self.staff = staff
        self.route = "/api/v2/courses/cs1/assignments/hw"
        self._clock = clock

    def put_autograder(self, files=SHELL_AUTOGRADER, **overrides):
        reply = self.staff.put(
            f"{self.route}/autograder", data=zipped(files), query_string=overrides
        )
        assert reply.status_code == 200

    def upload(self, student="ada"):
        self._clock.advance(1)
        query = {"student": student, "filename": "answer.sh"}
        return self.staff.post(f"{self.route}/submissions", query_string=query, data=b"echo 1").json

    def graded(self, worker, student="ada", status="graded", **grade):
        job = self.upload(student)
        worker.report(worker.claim(), status, **grade)
        return job

    def regrade(self, route="regrades", **selection):
        self._clock.advance(1)
        body = {"course": "cs1", "assignment": "hw", **selection}
        return self.staff.post(f"/api/v2/{route}", json=body).json

    def override(self, score, student="ada", reason="test 4 was wrong"):
        self._clock.advance(1)
        body = {"student": student, "score": score, "reason": reason}
        return self.staff.post(f"{self.route}/overrides", json=body)

    def lines(self):
        return {
            line["student"]: line for line in self.staff.get(f"{self.route}/grades").json["items"]
        }

    def scores(self):
        return {student: line["score"] for student, line in self.lines().items()}


@pytest.fixture
def hw(app, operator, clock):
    token = operator.post("/api/v2/courses", json={"name": "cs1"}).json["token"]
    hw = Homework(client_with(app, token), clock)
    hw.put_autograder()
    return hw


@pytest.fixture
def all_proven(monkeypatch):
    """Every result counts at once, with no second opinion."""
    monkeypatch.setattr(standings, "is_proven", lambda worker, version: True)


@pytest.fixture
def good(cluster, all_proven):
    return Worker(cluster, "good")


@pytest.fixture
def bad(cluster, all_proven):
    return Worker(cluster, "bad")
