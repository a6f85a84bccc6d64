import io

import pytest

from callboard.access import courses
from callboard.common.errors import NotAccepted
from callboard.courses import policy_edits, roster_loading
from callboard.formats.gradebooks.rosters import Student
from callboard.grading import autograders, submitting
from callboard.jobs import phases
from tests.support.classes import SHELL_AUTOGRADER, zipped
from tests.support.racing import race


@pytest.fixture
def upload(real_store, clock):
    courses.create(real_store, "cs1", now=clock())
    autograders.put(real_store, "cs1", "hw", [zipped(SHELL_AUTOGRADER)], {}, now=clock())
    roster_loading.load(real_store, "cs1", b"netid,group\nada,Red\nbo,Red\n", now=clock())

    def send(student, key=None):
        files = {"answer.sh": io.BytesIO(b"echo 1")}
        try:
            asked = "cs1", "hw", Student(student), files, key
            return submitting.submit_one(real_store, *asked, now=clock()).value
        except NotAccepted:
            return None

    return send


@pytest.mark.parametrize(
    ("policy", "senders"),
    [
        ({"max_submissions": 3}, ["ada", "ADA"]),
        ({"per_day": 3}, ["ada"]),
        ({"max_submissions": 3, "groups": True}, ["ada", "bo"]),
    ],
)
def test_ten_uploads_at_once_against_a_quota_of_three_accept_three(
    upload, real_store, clock, policy, senders
):
    policy_edits.edit(real_store, "cs1", "hw", policy, now=clock())

    accepted = list(filter(None, race(lambda n: upload(senders[n % len(senders)]), 10)))

    assert len(accepted) == real_store.jobs.count_documents({}) == 3
    assert real_store.submissions.count_documents({"student": "ada"}) == 3


def test_one_upload_sent_ten_times_at_once_is_one_submission(upload, real_store, clock):
    policy_edits.edit(real_store, "cs1", "hw", {"max_submissions": 1}, now=clock())
    assert set(race(lambda _: upload("ada", "key"), 10)) == set(real_store.runs.distinct("_id"))


def test_an_upload_whose_process_died_once_it_was_stored_is_graded_and_counted(
    upload, real_store, clock, monkeypatch
):
    policy_edits.edit(real_store, "cs1", "hw", {"max_submissions": 1}, now=clock())
    with monkeypatch.context() as dying:
        dying.setattr(phases, "fill", lambda *_, **__: [])
        run_id = upload("ada")

    assert upload("ada") is None
    assert real_store.jobs.distinct("run") == real_store.submissions.distinct("run") == [run_id]
