"""Fills a database with one of everything, through the API."""

from callboard.lti import columns, reconciling
from callboard.settings import Settings
from tests.support.api import CLUSTER_TOKEN, OPERATOR_TOKEN, client_with
from tests.support.classes import SHELL_AUTOGRADER, Worker, zipped
from tests.support.deploying import zipped as zipped_model
from tests.support.grading import STAGE
from tests.support.launching import tie_without_services
from web.context import services_of

WEBHOOK_RECEIVER = "http://127.0.0.1:9/"  # stored only: no control runs here
CAMPUS = "https://127.0.0.1:9"  # its LMS and its git host, likewise
SETTINGS = Settings(
    token=OPERATOR_TOKEN,
    cluster_token=CLUSTER_TOKEN,
    broker_url="redis://broker",
    webhook_hosts="127.0.0.1",
    git_sources=CAMPUS,
)
HOMEWORK = "courses/cs1/assignments/hw"
PROJECT = "courses/cs3/assignments/project"  # with a roster and a policy


def fill(app, clock):
    """Gives the ids of what it stored, by the names that routes have for them."""
    operator = client_with(app, OPERATOR_TOKEN)

    def call(method, route, **request):
        clock.advance(0.25)
        reply = operator.open(f"/api/v2/{route}", method=method, **request)
        assert reply.status_code < 300, reply.text
        return reply.json

    def upload(student):
        query = {"student": student, "filename": "answer.sh"}
        return call("POST", f"{HOMEWORK}/submissions", query_string=query, data=b"echo 7")

    call("POST", "courses", json={"name": "cs1"})
    token = call("POST", "tokens", json={"scope": "admin", "course": "cs1", "name": "ada"})
    webhook = call("POST", "courses/cs1/webhooks", json={"url": WEBHOOK_RECEIVER})
    call("PUT", f"{HOMEWORK}/autograder", data=zipped(SHELL_AUTOGRADER))
    call("PUT", "courses/cs1/assignments/plain", json={"student_pipeline": [STAGE]})
    file = call("POST", "courses/cs1/files", data=b"student\nada\n")

    cluster = client_with(app, CLUSTER_TOKEN)
    broken, worker = Worker(cluster, "broken"), Worker(cluster, "lab-1")
    job = upload("ada")
    broken.report(broken.claim(), "host_error")
    claimed = worker.claim()
    tests = [
        {
            "name": "adds up",
            "score": 7,
            "max_score": 10,
            "passed": False,
            "output": "",
            "visibility": "visible",
        }
    ]
    report = {"lease": claimed["lease"], "status": "graded", "success": True, "stdout": "7 of 10"}
    report["grade"] = {"score": 7, "tests": tests}
    assert cluster.post(f"/api/v2/jobs/{job['id']}/report", json=report).status_code == 204
    upload("王芳")
    worker.report(worker.claim(), score=4)
    call("POST", f"{HOMEWORK}/overrides", json={"student": "王芳", "score": 9, "reason": "test 4"})
    call("POST", "regrades", json={"course": "cs1", "assignment": "hw", "students": ["ada"]})
    worker.report(worker.claim(), score=8)

    call("POST", "courses", json={"name": "cs3"})
    call("PATCH", "courses/cs3", json={"time_zone": "America/Chicago", "slip_days": 1})
    call("PUT", "courses/cs3/roster", data=b"netid,name,group\nada,Ada,Red\nbo,Bo,Red\ncy,Cy,\n")
    call("PUT", f"{PROJECT}/autograder", data=zipped(SHELL_AUTOGRADER))
    policy = {"due": "2025-12-28", "late_penalty": "10%/day", "max_submissions": 2, "groups": True}
    call("PATCH", f"{PROJECT}/policy", json=policy)
    call("POST", f"{PROJECT}/extensions", json={"student": "bo", "days": 1, "reason": "ill"})
    call("POST", f"{PROJECT}/submissions?student=ADA&filename=answer.sh", data=b"echo 10")
    worker.report(worker.claim(), score=10)
    call("POST", f"{PROJECT}/adjustments", json={"student": "ada", "points": 0.5, "reason": "tidy"})

    _let_students_in(app, call, clock)

    cancelled = call("POST", "courses/cs1/assignments/plain/runs", json={"students_env": [{}]})
    call("POST", f"runs/{cancelled['id']}/cancel")
    call("POST", "courses/cs1/assignments/plain/runs", json={"students_env": [{"a.$b": 1}, {}]})
    worker.claim()

    call("POST", "models/echo/versions", data=zipped_model(), content_type="application/zip")
    call("POST", "models/echo/deploy", json={})
    return {
        "course": "cs1",
        "assignment": "hw",
        "student": "ada",
        "run_id": job["run"],
        "job_id": job["id"],
        "worker_id": "lab-1",
        "name": "echo",
        "file_id": file["id"],
        "token_id": token["id"],
        "webhook_id": webhook["id"],
    }


def _let_students_in(app, call, clock):
    """Links, a token, a commit that is yet to be fetched, and a grade that is yet to be sent."""
    call("POST", "courses/cs3/roster/links", json={})
    token = call("POST", "tokens", json={"scope": "student", "course": "cs3", "student": "cy"})
    call("PATCH", f"{PROJECT}/policy", json={"repository": CAMPUS + "/{student}.git"})
    asked = client_with(app, token["token"]).post(f"/api/v2/me/{PROJECT}/fetches", json={})
    assert asked.status_code < 300, asked.text

    # Only a launch can bring these about, so they are stored directly.
    store = services_of(app).store
    call("PUT", "lti/platforms/campus", json={"kind": "moodle", "site": CAMPUS, "client_id": "c"})
    tie = store.lti_ties.find_one(tie_without_services(store, "campus", "cs3", clock()))
    linked = {"$set": {"lms_user": "7", "lms_courses": [tie["_id"]]}}
    store.enrolments.update_one({"_id": "cs3/ada"}, linked)
    columns.learn(store, tie, "project", f"{CAMPUS}/lineitems/1", now=clock())
    reconciling.reconcile(store, tie, {}, go_on=lambda: None, now=clock())
    assert store.lti_scores.count_documents({}) == 1
