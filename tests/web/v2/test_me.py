"""A student's own routes."""

import hashlib
import io
import json
from datetime import timedelta

import pytest

from callboard.access import tokens
from callboard.access.viewers import Viewer
from callboard.common import limits
from callboard.common.errors import Forbidden
from callboard.grading import own_submissions, scheduled
from tests.support.api import client_with
from tests.support.classes import SHELL_AUTOGRADER, reported_test, unzipped, zipped
from web import following, own_streams

HW = "/api/v2/me/courses/cs1/assignments/hw"
ROSTER = b"netid,name,email,group\nada,Ada,ada@x.edu,Red\nbo,Bo,bo@x.edu,Red\ncy,Cy,cy@x.edu,\n"
DAY = 86_400


class Person:
    def __init__(self, client, clock):
        self.get, self._client, self._clock = client.get, client, clock

    def send(self, files=None, route="submissions", **query):
        self._clock.advance(1)
        parts = [(io.BytesIO(it), name) for name, it in (files or {"answer.sh": b"echo 1"}).items()]
        return self._client.post(f"{HW}/{route}", data={"file": parts}, query_string=query)

    def hand_in(self, files=None, **query):
        reply = self.send(files, **query)
        assert reply.status_code == 201, reply.text
        return reply.json

    def refused(self, files=None, **query):
        return self.send(files, **query).json["error"]

    def submission(self, it, rest=""):
        return self.get(f"/api/v2/me/submissions/{it['id']}{rest}")


@pytest.fixture
def person(app, hw, clock):
    assert hw.staff.put("/api/v2/courses/cs1/roster", data=ROSTER).status_code == 200

    def with_token(student):
        theirs = {"scope": "student", "course": "cs1", "student": student}
        return Person(
            client_with(app, hw.staff.post("/api/v2/tokens", json=theirs).json["token"]), clock
        )

    return with_token


@pytest.fixture
def ada(person):
    return person("ada")


@pytest.fixture
def edit(hw, clock):
    def edit_policy(**policy):
        """A date is given in days from now."""
        for name in policy.keys() & {"opens", "due", "closes"}:
            policy[name] = (clock() + timedelta(days=policy[name])).isoformat()
        assert hw.staff.patch(f"{hw.route}/policy", json=policy).status_code == 200

    return edit_policy


def extend(hw, student, **grant):
    body = {"student": student, "reason": "was in hospital", **grant}
    assert hw.staff.post(f"{hw.route}/extensions", json=body).status_code == 201


def test_a_receipt_has_the_time_and_the_hashes_of_what_can_be_downloaded(ada, clock):
    files = {"answer.sh": b"echo 1", "notes/é.txt": b"hello"}

    sent = ada.hand_in({"hw1.zip": zipped({f"hw1/{name}": it for name, it in files.items()})})
    saved = ada.submission(sent, "/files.zip")

    assert sent["received_at"] == clock().isoformat()
    assert sent.items() <= ada.submission(sent).json.items()
    assert {it["name"]: it["sha256"] for it in sent["receipt"]["files"]} == {
        name: hashlib.sha256(content).hexdigest() for name, content in files.items()
    }
    assert unzipped(io.BytesIO(saved.data)) == files
    assert hashlib.sha256(saved.data).hexdigest() == sent["receipt"]["sha256"]
    assert saved.headers["Content-Disposition"].startswith("attachment")


def test_a_receipt_lists_the_shallowest_of_many_files(ada, monkeypatch):
    monkeypatch.setattr(limits, "RECEIPT_FILES", 2)
    receipt = ada.hand_in(dict.fromkeys(["a/1", "a/2", "answer.sh", "z"], b"x"))["receipt"]
    assert [it["name"] for it in receipt["files"]] == ["answer.sh", "z"]
    assert receipt["more_files"] == 2


def test_missing_files_are_named_before_anything_is_spent(ada, edit, store):
    edit(max_submissions=1)
    wrong, stored = {"notes.txt": b"x"}, store.files.count_documents({})

    refusal = ada.refused(wrong)

    assert (refusal["code"], "answer.sh" in refusal["message"]) == ("files_missing", True)
    assert (ada.get(HW).json["submissions_left"], store.files.count_documents({})) == (1, stored)
    ada.hand_in(wrong, anyway=True)
    assert ada.get(HW).json["refusal"] in ada.refused()["message"]


def test_a_file_that_is_renamed_or_a_folder_that_is_expected_is_not_missing(ada, hw):
    assert ada.hand_in({"answer (1).sh": b"x"})["receipt"]["notes"] == [
        "renamed answer (1).sh to answer.sh"
    ]
    manifest = SHELL_AUTOGRADER["callboard.toml"].replace('"answer.sh"', '"answer.sh", "src"')
    hw.put_autograder({"callboard.toml": manifest})
    ada.hand_in({"answer.sh": b"x", "src/a/b.c": b"x"})


def test_a_key_is_its_students_own_and_outlasts_the_close(ada, person, edit, clock):
    edit(closes=1)
    first = ada.hand_in(idempotency_key="k")
    assert person("cy").hand_in(idempotency_key="k")["id"] != first["id"]
    clock.advance(2 * DAY)

    assert ada.hand_in(idempotency_key="k")["id"] == first["id"]
    assert "other files" in ada.refused({"answer.sh": b"2"}, idempotency_key="k")["message"]
    assert "closed" in ada.refused(idempotency_key="new")["message"]
    assert len(ada.get(HW).json["submissions"]) == 1


def test_work_is_refused_after_the_close_and_taken_after_an_extension(ada, hw, edit, clock):
    edit(due=1, closes=1)
    clock.advance(2 * DAY)
    assert ada.refused()["code"] == "not_accepted"

    extend(hw, "ada", days=3)

    assert not ada.hand_in()["late"]
    assert ada.get(HW).json["dates"]["due"] > clock().isoformat()
    assert "hospital" not in ada.get(HW).text


def test_an_assignment_that_has_not_opened_is_as_one_that_never_was(ada, person, hw, edit):
    never = ada.get(f"{HW}2").text.replace("hw2", "hw")
    edit(opens=1)

    assert ada.get("/api/v2/me/courses").json["items"][0]["assignments"] == []
    assert ada.get(HW).text == ada.send().text == never
    extend(hw, "ada", opens="2000-01-01")
    ada.hand_in()
    assert person("bo").send().text == never


def test_staff_try_an_assignment_before_it_opens_and_get_no_grade(person, hw, edit, good):
    edit(opens=1, max_submissions=1)
    hw.staff.post("/api/v2/courses/cs1/roster", json={"id": "grace", "role": "ta"})
    grace = person("grace")

    for _ in range(2):
        grace.hand_in()
        good.report(good.claim(), score=4)

    assert [grace.get(HW).json[it] for it in ("trial", "refusal")] == [True, None]
    assert grace.get(HW).json["grade"]["score"] == 4
    assert hw.scores() == {"ada": None, "bo": None, "cy": None}


@pytest.mark.parametrize("rest", ["", "/stream", "/files.zip"])
def test_a_classmates_submission_is_as_one_that_never_was(ada, person, rest):
    theirs = person("bo").hand_in()
    never = ada.submission({"id": "0" * 24}, rest)

    reply = ada.submission(theirs, rest)

    assert (reply.status_code, reply.text.replace(theirs["id"], "0" * 24)) == (404, never.text)


def test_a_group_shares_its_work_but_not_its_members_dates(ada, person, hw, edit, good, clock):
    edit(groups=True, due=1, closes=3)
    extend(hw, "bo", days=2)
    bo = person("bo")
    clock.advance(2 * DAY)
    sent = ada.hand_in()
    good.report(good.claim(), score=4)

    hers, his = ada.submission(sent), bo.submission(sent)

    assert [it.json["feedback"]["late"] for it in (hers, his)] == [True, False]
    assert (his.json["students"], his.json["score"]) == (["ada", "bo"], 4)
    assert "@x.edu" not in his.text
    assert bo.get(HW).json["group"] == [{"id": "ada", "name": "Ada"}]
    clock.advance(2 * DAY)
    assert bo.refused()["message"].endswith(bo.get(HW).json["refusal"])
    assert "closed" not in bo.refused()["message"]


def test_feedback_has_no_held_test_log_or_worker(ada, edit, good, cluster, clock):
    edit(due=1)
    sent, job = ada.hand_in(), good.claim()
    tests = [reported_test("open"), reported_test("later", "after_due_date")]
    report = {"lease": job["lease"], "status": "graded", "stdout": "the answers"}
    cluster.post(
        f"/api/v2/jobs/{job['id']}/report", json=report | {"grade": {"score": 2, "tests": tests}}
    )

    def seen():
        reply = ada.submission(sent)
        assert not any(word in reply.text for word in ("the answers", "good"))
        return [it["name"] for it in reply.json["feedback"]["tests"]], reply.json["score"]

    assert seen() == (["open"], None)
    clock.advance(2 * DAY)
    assert seen() == (["open", "later"], 2)


def test_the_final_autograders_score_is_held_and_the_earlier_feedback_stays(
    ada, hw, edit, good, store, clock
):
    edit(closes=1)
    sent = ada.hand_in()
    good.report(good.claim(), score=9, tests=[reported_test("open")])
    hw.staff.put(f"{hw.route}/final-autograder", data=zipped(SHELL_AUTOGRADER))
    hw.staff.post(f"{hw.route}/schedules", json={})
    clock.advance(2 * DAY)
    scheduled.sweep(store, now=clock())
    good.report(good.claim(), score=3, tests=[reported_test("secret", "after_published")])

    found = ada.submission(sent).json

    assert (found["withheld"], found["score"], found["feedback"]["tests"]) == (True, None, [])
    assert found["earlier_feedback"]["score"] == 9
    assert ada.get(HW).json["grade"]["withheld"]


def test_a_final_autograder_shows_nothing_while_a_classmates_extension_runs(
    ada, hw, edit, good, store, clock
):
    edit(due=1, closes=1)
    extend(hw, "cy", days=2)
    assert hw.staff.put(f"{hw.route}/final-autograder", data=zipped(SHELL_AUTOGRADER)).json
    assert hw.staff.post(f"{hw.route}/schedules", json={}).status_code == 201
    sent = ada.hand_in()
    good.report(good.claim(), score=9)
    clock.advance(DAY + 60)
    scheduled.sweep(store, now=clock())
    final = good.claim()
    good.report(final, score=4.125, output="secret", tests=[reported_test("secret", "visible")])

    def told():
        for_a_front_end = hw.staff.get(f"/api/v2/jobs/{final['id']}/feedback")
        assert for_a_front_end.status_code == 200
        return [ada.submission(sent).text, for_a_front_end.text, ada.get(HW).text]

    assert not any("secret" in it or "4.125" in it for it in told())
    assert ada.submission(sent).json["earlier_feedback"]["score"] == 9
    clock.advance(2 * DAY)
    assert all("4.125" in it for it in told())
    assert "secret" in ada.submission(sent).text


def test_the_time_that_the_server_takes_to_know_a_student_does_not_make_them_late(
    ada, edit, clock, monkeypatch
):
    edit(due=2 / DAY, closes=2 / DAY)
    identify, arrival = tokens.identify, clock() + timedelta(seconds=1)

    def slowly(*asked):
        clock.advance(3)
        return identify(*asked)

    monkeypatch.setattr(tokens, "identify", slowly)
    sent = ada.hand_in()

    assert (sent["received_at"], sent["late"]) == (arrival.isoformat(), False)


def test_an_old_key_stores_no_more_files_after_the_close(ada, edit, clock, store):
    edit(closes=1)
    sent = ada.hand_in(idempotency_key="k")
    clock.advance(2 * DAY)
    stored = store.file_chunks.distinct("files_id")

    assert ada.hand_in(idempotency_key="k") == sent
    assert ada.send({"answer.sh": b"echo 2"}, idempotency_key="k").status_code == 409
    assert store.file_chunks.distinct("files_id") == stored


def test_slip_days_are_counted_for_the_term(ada, hw, edit, good, clock):
    hw.staff.patch("/api/v2/courses/cs1", json={"slip_days": 3})
    edit(due=1, late_penalty="10%/day")
    clock.advance(2.5 * DAY)
    ada.hand_in()
    good.report(good.claim(), score=10)

    course = ada.get("/api/v2/me/courses/cs1").json

    assert (course["slip_days"], course["slip_days_left"]) == (3, 1)
    assert course["assignments"][0]["grade"]["score"] == 10


def test_one_student_cannot_fill_the_queue_or_the_streams(ada, good, monkeypatch):
    monkeypatch.setattr(limits, "OWN_UNGRADED", 2)
    monkeypatch.setattr(limits, "OWN_STREAMS", 1)
    sent = [ada.hand_in(), ada.hand_in()]

    assert "yet to be graded" in ada.refused()["message"]
    with ada.submission(sent[0], "/stream"):
        assert ada.submission(sent[1], "/stream").status_code == 429
    with ada.submission(sent[1], "/stream") as stream:
        assert stream.status_code == 200
    good.report(good.claim(), score=1)
    ada.hand_in()


def test_an_archived_course_can_be_read_and_takes_nothing(ada, hw):
    sent = ada.hand_in()
    hw.staff.post("/api/v2/courses/cs1/archive")

    assert "archived" in ada.refused()["message"]
    assert "archived" in ada.get(HW).json["refusal"]
    assert ada.submission(sent).status_code == 200


def test_staff_who_view_as_a_student_cannot_hand_in_for_them(ada, store, clock):
    viewer = Viewer(own=frozenset({("cs1", "ada")}), is_read_only=True)
    files = {"answer.sh": io.BytesIO(b"echo 1")}
    with pytest.raises(Forbidden):
        own_submissions.hand_in(store, viewer, "cs1", "hw", files, now=clock())


@pytest.fixture
def prompt_streams(monkeypatch):
    """Nothing here announces a job's change, so streams must look for themselves."""
    monkeypatch.setattr(following, "_RECHECK_SECONDS", 0)
    monkeypatch.setattr(own_streams, "_POSITION_SECONDS", 0)


def next_event(frames):
    _, name, data = next(it for it in frames if b"data:" in it).decode().strip().splitlines()
    return name.removeprefix("event: "), *json.loads(data.removeprefix("data: ")).values()


def test_a_stream_tells_the_place_in_the_queue_and_the_end(ada, person, good, prompt_streams):
    person("cy").hand_in()
    with ada.submission(ada.hand_in(), "/stream") as stream:
        frames = stream.iter_encoded()
        assert next_event(frames) == ("progress", "queued", 1)
        good.report(good.claim(), score=1)
        assert next_event(frames) == ("progress", "queued", 0)
        job = good.claim()
        assert next_event(frames) == ("progress", "running", None)
        good.report(job, score=1)
        assert next_event(frames) == ("end", "finished", None)
        assert list(frames) == []


def test_a_dropped_students_stream_closes(ada, hw, monkeypatch):
    monkeypatch.setattr(own_streams, "RECHECK_SECONDS", 0)
    with ada.submission(ada.hand_in(), "/stream") as stream:
        frames = stream.iter_encoded()
        assert (next_event(frames)[0], next(frames)) == ("progress", b":\n\n")
        hw.staff.post("/api/v2/courses/cs1/roster/drop", json={"ids": ["ada"]})
        assert list(frames) == []


def test_curl_is_told_the_receipt_and_then_the_feedback_as_text(ada, good, prompt_streams):
    refused = ada.send({"x.txt": b"x"}, route="submissions.txt")
    assert (refused.status_code, refused.mimetype) == (409, "text/plain")
    assert refused.text.startswith("NOT HANDED IN: 'answer.sh' is missing")
    assert refused.text.endswith("?anyway=true\n")
    with ada.send(route="submissions.txt") as reply:
        pieces = reply.iter_encoded()
        assert hashlib.sha256(b"echo 1").hexdigest().encode() + b"  answer.sh" in next(pieces)
        good.report(good.claim(), score=7, output="\x1b[2Jwell done")
        rest = b"".join(pieces).decode()

    assert "Score: 7 / 10" in rest
    assert "well done" in rest
    assert "\x1b" not in rest
