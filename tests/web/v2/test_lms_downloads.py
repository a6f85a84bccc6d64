import io

import pytest

from tests.support.api import client_with
from tests.support.classes import Worker, unzipped, zipped
from tests.support.downloads import AUTOGRADER, BLACKBOARD, DOWNLOADS, RIGHT

HW = "/api/v2/courses/cs1/assignments/hw"


@pytest.fixture
def staff(app, operator):
    staff = client_with(app, operator.post("/api/v2/courses", json={"name": "cs1"}).json["token"])
    assert staff.put(f"{HW}/autograder", data=zipped(AUTOGRADER)).status_code == 200
    return staff


def send_class(staff, files, roster):
    given = {"download": zipped(files), "roster": roster.encode()}
    route = "/api/v2/courses/cs1/files"
    stored = {key: staff.post(route, data=data).json["id"] for key, data in given.items()}
    return staff.post(f"{HW}/classes", json=stored)


def grade(staff, cluster, download):
    assert send_class(staff, download.files, download.roster).status_code == 201
    worker = Worker(cluster)
    while job := worker.claim():
        content = cluster.get(f"/api/v2/files/{job['submission']['file']['id']}").data
        is_right = unzipped(io.BytesIO(content)) == {"main.sh": RIGHT.encode()}
        worker.report(job, score=10 * is_right)


@pytest.mark.parametrize("lms", DOWNLOADS)
def test_each_lms_download_is_graded_through_the_routes(staff, cluster, lms):
    grade(staff, cluster, DOWNLOADS[lms])

    lines = staff.get(f"{HW}/grades").json["items"]
    assert {it["student"]: it["score"] for it in lines} == DOWNLOADS[lms].scores


def test_blackboards_tabs_come_back_in_utf_16(staff, cluster):
    grade(staff, cluster, BLACKBOARD)

    saved = BLACKBOARD.roster.replace(",", "\t").encode("utf-16-le")
    reply = staff.post(f"{HW}/gradebook", data=saved)

    assert reply.content_type == "text/tab-separated-values; charset=utf-16"
    assert reply.data.decode("utf-16").splitlines()[1] == '"Núñez"\t"José"\t"j_nunez"\t"0041"\t"10"'


def test_an_unknown_layout_starts_no_run(staff):
    reply = send_class(staff, {"res1/1.dat": "", "res2/2.dat": ""}, "ada\nbo")

    assert "a layout that Callboard doesn't know" in reply.json["error"]["message"]
    assert staff.get("/api/v2/runs").json["items"] == []


def test_the_export_has_a_column_for_each_test_of_anyones(staff, cluster):
    send_class(staff, {"ada/main.sh": "", "bo/main.sh": ""}, "ada\nbo\ncy")
    worker = Worker(cluster)
    blank = {"score": None, "max_score": None, "passed": None, "output": "", "visibility": "hidden"}
    results = {
        "ada": [{"name": "import", "passed": False}],
        "bo": [{"name": "=sum", "score": 2.5}, {"name": "=sum", "score": 0}, {"name": "score"}],
    }
    while job := worker.claim():
        tests = results[job["submission"]["students"][0]["id"]]
        worker.report(job, score=2.5, tests=[blank | it for it in tests])

    assert staff.get(f"{HW}/grades.csv?per_test=true").text.splitlines() == [
        "student,status,score,max_score,name,late,detail,"
        "test: =sum,test #2: =sum,test: score,test: import",
        "ada,graded,2.5,10,,,,,,,failed",
        "bo,graded,2.5,10,,,,2.5,0,,",
        "cy,missing,,10,,,,,,,",
    ]
    assert staff.get(f"{HW}/grades?per_test=true&student=ada").json["items"][0]["tests"] == [
        {"name": "import", "score": None, "max_score": None, "passed": False}
    ]
    assert "tests" not in staff.get(f"{HW}/grades").json["items"][0]


def test_a_name_given_with_an_upload_is_one_line_in_feedback_and_grades(staff, cluster):
    query = {"student": "ada", "filename": "main.sh", "name": "Ada\r\n\x1b[2mKing"}
    job = staff.post(f"{HW}/submissions", query_string=query, data=RIGHT).json
    worker = Worker(cluster)
    worker.report(worker.claim(), score=10)

    assert staff.get(f"/api/v2/jobs/{job['id']}/feedback").json["students"][0]["name"] == "Ada King"
    assert staff.get(f"{HW}/grades").json["items"][0]["name"] == "Ada King"
