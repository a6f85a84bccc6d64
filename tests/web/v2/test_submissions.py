import io
import json

import pytest

from callboard.access import tokens
from callboard.common.documents import to_document
from callboard.courses import course_files
from callboard.formats.autograders.results import gradescope
from callboard.formats.autograders.spec import Autograder
from callboard.protocol.scopes import Scope
from tests.support.api import client_with
from tests.support.classes import EXAMPLES, SHELL_AUTOGRADER, Worker, unzipped, zipped
from workers.autograding.metadata import metadata

HW = "/api/v2/courses/cs1/assignments/hw"
CANVAS = (EXAMPLES / "python/canvas/gradebook.csv").read_bytes()


@pytest.fixture
def staff(app, operator):
    staff = client_with(app, operator.post("/api/v2/courses", json={"name": "cs1"}).json["token"])
    assert staff.put(f"{HW}/autograder", data=zipped(SHELL_AUTOGRADER)).status_code == 200
    return staff


@pytest.fixture
def worker(cluster):
    return Worker(cluster)


def upload(staff, student="ada", data=b"echo 1", **query):
    query = {"student": student, "filename": "answer.sh", **query}
    return staff.post(f"{HW}/submissions", query_string=query, data=data)


def stored(staff, data, course="cs1"):
    return staff.post(f"/api/v2/courses/{course}/files", data=data).json["id"]


def grades(staff):
    lines = staff.get(f"{HW}/grades").json["items"]
    return {it["student"]: (it["status"], it["score"], it["max_score"]) for it in lines}


def test_a_forms_files_reach_the_worker_as_one_tidy_zip(staff, worker, cluster):
    form = {"file": [(io.BytesIO(b"a"), "answer (1).sh"), (io.BytesIO(b"b"), "notes.txt")]}

    assert upload(staff, data=form).status_code == 201

    file = worker.claim()["submission"]["file"]
    content = io.BytesIO(cluster.get(f"/api/v2/files/{file['id']}").data)
    assert unzipped(content) == {"answer.sh": b"a", "notes.txt": b"b"}


def test_a_worker_that_cannot_fetch_files_is_never_offered_a_submission(staff, cluster):
    job = upload(staff).json

    assert Worker(cluster, abilities=["bubblewrap", "docker"]).claim() is None
    assert staff.get(f"/api/v2/jobs/{job['id']}").json["waiting_for"] == "no live worker has files"


def test_the_newest_submission_counts_whichever_finishes_last(staff, worker, clock):
    first = upload(staff).json
    clock.advance(60)
    second = upload(staff).json
    older, newer = worker.claim(), worker.claim()

    worker.report(newer, score=4)
    worker.report(older, score=9)

    history = staff.get(f"{HW}/submissions?student=ada").json["items"]
    assert [(it["id"], it["result"]["score"]) for it in history] == [
        (second["id"], 4),
        (first["id"], 9),
    ]
    assert grades(staff) == {"ada": ("graded", 4, 10)}
    assert len(newer["submission"]["previous"]) == 1


def test_an_upload_sent_again_with_its_key_is_one_submission(staff, clock):
    first = upload(staff, idempotency_key="k").json
    clock.advance(1)

    assert upload(staff, idempotency_key="k").json["id"] == first["id"]
    assert upload(staff, data=b"other", idempotency_key="k").status_code == 409


def test_an_upload_after_the_deadline_is_late(staff, clock):
    staff.put(f"{HW}/autograder?due=2026-01-01T00:01:00Z", data=zipped(SHELL_AUTOGRADER))
    on_time = upload(staff).json
    clock.advance(61)

    assert [it["submission"]["late"] for it in (on_time, upload(staff).json)] == [False, True]


def test_an_upload_that_starts_in_time_and_ends_after_the_deadline_is_late(staff, clock):
    class Slow(io.BytesIO):
        def readinto(self, buffer):
            clock.advance(61)
            return super().readinto(buffer)

    staff.put(f"{HW}/autograder?due=2026-01-01T00:01:00Z", data=zipped(SHELL_AUTOGRADER))

    job = staff.post(f"{HW}/submissions?student=ada&filename=a.sh", input_stream=Slow(b"echo 1"))

    assert job.json["submission"]["late"]


def test_an_error_has_no_score_whatever_the_worker_says(staff, worker):
    upload(staff)

    worker.report(worker.claim(), "grader_error", score=0)

    assert staff.get(f"{HW}/grades.csv").text.splitlines()[1] == "ada,grader_error,,10,,,"


def test_an_unstated_maximum_is_the_classs_and_not_one_students(staff, worker):
    staff.put(f"{HW}/autograder", data=zipped({"run_autograder": ""}))
    upload(staff, "ada"), upload(staff, "bo")

    worker.report(worker.claim(), score=4, possible=4)
    worker.report(worker.claim(), score=15, possible=20)

    assert grades(staff) == {"ada": ("graded", 4, 20), "bo": ("graded", 15, 20)}


@pytest.mark.parametrize(("query", "maximum"), [("", 20), ("?max_score=25", 25)])
def test_a_straggler_graded_with_the_same_autograder_does_not_set_their_own_maximum(
    staff, worker, query, maximum
):
    bundle = zipped({"run_autograder": ""})
    staff.put(f"{HW}/autograder", data=bundle)
    upload(staff, "ada")
    worker.report(worker.claim(), score=15, possible=20)

    staff.put(f"{HW}/autograder{query}", data=bundle)
    upload(staff, "bo")
    worker.report(worker.claim(), score=4, possible=4)

    assert grades(staff) == {"ada": ("graded", 15, 20), "bo": ("graded", 4, maximum)}


def test_feedback_leaves_out_what_the_staffs_result_has(staff, worker):
    job = upload(staff).json
    test = {"passed": True, "score": 1, "max_score": 1, "output": ""}
    tests = [test | {"name": kind, "visibility": kind} for kind in ("visible", "hidden")]
    worker.report(worker.claim(), score=2, tests=tests)

    result = staff.get(f"/api/v2/jobs/{job['id']}/result").json
    shown = staff.get(f"/api/v2/jobs/{job['id']}/feedback").json

    assert (result["score"], len(result["tests"])) == (2, 2)
    assert (shown["score"], [it["name"] for it in shown["tests"]]) == (None, ["visible"])


def test_a_front_ends_token_gets_no_total_from_the_job_itself(app, staff, worker, store, clock):
    for scope in (Scope.QUERY, Scope.SUBMIT):
        tokens.grant(store, "portal", scope, "cs1", now=clock())
    tokens.grant(store, "portal", Scope.ADMIN, "cs2", now=clock())
    job = upload(staff, idempotency_key="k").json
    worker.report(worker.claim(), score=2)

    def totals(client):
        read = client.get(f"/api/v2/jobs/{job['id']}").json
        (listed,) = client.get(f"/api/v2/runs/{job['run']}/jobs").json["items"]
        sent_again = upload(client, idempotency_key="k").json
        return [it["result"]["score"] for it in (read, listed, sent_again)]

    assert totals(client_with(app, "portal")) == [None] * 3
    assert totals(staff) == [2] * 3


def test_a_canvas_download_goes_in_and_a_canvas_import_comes_out(staff, worker):
    download = zipped({"garcíainés_5102_9_answer.sh": "", "nairpriya_5104_8_hw.zip": "broken"})
    body = {"download": stored(staff, download), "roster": stored(staff, CANVAS)}

    matches = staff.post(f"{HW}/matches", json=body).json["items"]
    run = staff.post(f"{HW}/classes", json=body).json
    worker.report(worker.claim(), score=7)

    assert [it["match"] for it in matches].count("missing") == 3
    assert staff.get(f"/api/v2/runs/{run['id']}").json["state"] == "complete"
    assert grades(staff)["pnair"] == ("grader_error", None, 10)
    assert grades(staff)["fwang"] == ("missing", None, 10)
    filled = staff.post(f"{HW}/gradebook?column=7102", data=CANVAS).text
    assert filled.splitlines()[2:] == ['"García, Inés",5102,00412002,igarcia,Lab A,7']
    left_out = staff.post(f"{HW}/gradebook?column=7102&left_out=true", data=CANVAS).text
    assert (left_out.count(",missing"), left_out.count("grader_error")) == (3, 1)


def test_a_class_whose_last_student_is_missing_ends_with_its_last_result(staff, worker):
    file = {"id": stored(staff, zipped({"a.sh": "echo 1"}))}
    handed_in = {"students": [{"id": "ada"}], "file": file}
    submissions = [handed_in, {"students": [{"id": "bo"}]}]
    run = staff.post(f"{HW}/classes", json={"submissions": submissions}).json

    worker.report(worker.claim(), score=6)

    assert staff.get(f"/api/v2/runs/{run['id']}").json["state"] == "complete"


def test_being_missing_from_a_later_class_takes_no_grade_away(staff, worker, clock):
    upload(staff)
    worker.report(worker.claim(), score=6)
    clock.advance(60)

    absent = [{"students": [{"id": student}]} for student in ("ada", "bo")]
    run = staff.post(f"{HW}/classes", json={"submissions": absent}).json

    assert run["state"] == "complete"
    assert grades(staff) == {"ada": ("graded", 6, 10), "bo": ("missing", None, 10)}
    first = staff.get(f"{HW}/grades?limit=1").json
    assert staff.get(f"{HW}/grades?after={first['next']}").json["items"][0]["student"] == "bo"


def test_no_course_reaches_anothers_files_or_grades(app, staff, operator):
    other = client_with(app, operator.post("/api/v2/courses", json={"name": "cs2"}).json["token"])
    theirs = stored(other, zipped({"a": ""}), "cs2")
    job = upload(staff).json

    submission = {"students": [{"id": "ada"}], "file": {"id": theirs}}
    assert staff.post(f"{HW}/classes", json={"submissions": [submission]}).status_code == 404
    assert staff.post(f"{HW}/classes", json={"download": theirs}).status_code == 404
    assert other.get(f"{HW}/grades").status_code == 403
    assert other.get(f"/api/v2/jobs/{job['id']}/feedback").status_code == 404


@pytest.mark.parametrize(
    ("method", "route", "options", "cause"),
    [
        ("put", "autograder", {"data": b"junk"}, "not a zip"),
        ("put", "autograder", {"data": zipped({"a": ""})}, "not an autograder"),
        ("put", "autograder?memory=1", {"data": zipped(SHELL_AUTOGRADER)}, "memory"),
        ("post", "submissions?student=ada", {"data": b""}, "is empty"),
        ("post", "submissions?student=ada", {"data": b"junk"}, "not a zip"),
        ("post", "submissions?student=ada&filename=../a", {"data": b"x"}, "escapes"),
        ("post", "classes", {"json": {}}, "either download or submissions"),
        ("post", "runs", {"json": {"students_env": [{}]}}, "takes submissions"),
    ],
)
def test_a_bad_request_names_its_cause_and_stores_nothing(
    staff, store, method, route, options, cause
):
    reply = getattr(staff, method)(f"{HW}/{route}", **options)

    assert (reply.status_code, cause in reply.json["error"]["message"]) == (400, True)
    assert (store.files.count_documents({}), store.runs.count_documents({})) == (1, 0)


def test_the_sweep_keeps_every_file_that_a_job_or_an_assignment_needs(staff, store, clock):
    upload(staff)
    staff.put(f"{HW}/autograder", data=zipped(SHELL_AUTOGRADER | {"new": ""}))
    needed = set(store.files.distinct("_id"))
    stored(staff, b"a download")

    course_files.remove_unused(store, now=clock.advance(25 * 3600))

    assert (set(store.files.distinct("_id")), len(needed)) == (needed, 3)


@pytest.mark.parametrize(
    ("others", "forged"), [([(10, 10)], (1000, 1000)), ([(0, 4), (7, 10)], (999, 1000))]
)
def test_one_students_total_sets_no_maximum_however_often_it_is_sent(staff, worker, others, forged):
    staff.put(f"{HW}/autograder", data=zipped({"run_autograder": ""}))
    for student, (score, possible) in [("eve", forged), ("eve", forged), *enumerate(others)]:
        upload(staff, student)
        worker.report(worker.claim(), score=score, possible=possible)

    *honest, eve = staff.get(f"{HW}/grades").json["items"]

    assert {(line["max_score"], line["detail"]) for line in honest} == {(10, "")}
    assert eve["detail"] == "above the maximum of 10"


@pytest.mark.parametrize("is_released_worker", [False, True])
def test_the_next_submission_is_given_the_last_ones_results(
    staff, worker, clock, is_released_worker
):
    staff.put(f"{HW}/autograder", data=zipped({"run_autograder": ""}))
    test = {"name": "a", "score": 2, "max_score": 3, "output": "no", "status": "failed"}
    results = {"tests": [test], "extra_data": {"$tokens.left": 2}}
    grade = to_document(gradescope.read(json.dumps(results).encode()))
    if is_released_worker:
        del grade["packed_results"]
    for report in ({"score": 1}, grade, {"status": "grader_error"}):
        upload(staff)
        worker.report(worker.claim(), **report)
        clock.advance(60)

    upload(staff)
    job = worker.claim()
    spec = Autograder.from_json(job["autograder"]["spec"])
    first, scored, failed = metadata(spec, job)["previous_submissions"]

    assert (first["results"], failed["autograder_error"]) == ({"score": 1}, True)
    assert scored["results"]["score"] == 2
    assert scored["results"]["tests"][0].items() >= test.items()
    assert is_released_worker or scored["results"]["extra_data"] == results["extra_data"]
    assert len(scored["submission_time"]) == len("2026-01-01T00:00:00.000000+00:00")
