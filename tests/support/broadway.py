"""A Broadway front end and a Broadway grader, on the app in the test's own process."""

from callboard.access import courses_file
from tests.support.api import CLUSTER_TOKEN, client_with

COURSES = {
    "cs1": {"tokens": ["cs1-admin", "shared"], "query_tokens": ["cs1-query"]},
    "cs2": {"tokens": ["cs2-admin", "shared"], "query_tokens": []},
}
SIMPLE = {"student_pipeline": [{"image": "student"}]}
STAGED = {
    **SIMPLE,
    "pre_processing_pipeline": [{"image": "pre"}],
    "post_processing_pipeline": [{"image": "post"}],
}
QUEUED = "grading job has been scheduled"
RUNNING = "grading job is running"
SUCCEEDED = "grading job was successful"
FAILED = "grading job failed"
COMPLETE = "grading run is complete"
NOT_STARTED = "cannot update job that is not in STARTED state"


def data(reply):
    assert (reply.status_code, reply.json["status"]) == (200, "success"), reply.text
    return reply.json["data"]


def refusal(reply):
    assert reply.json["status"] == "fail", reply.text
    return reply.status_code, reply.json["data"]["message"]


def result(job_id, success=True, **overrides):
    logs = {"stdout": "out", "stderr": "err"}
    return {"grading_job_id": job_id, "success": success, "results": [], "logs": logs, **overrides}


class FrontEnd:
    def __init__(self, client, course):
        self.client = client
        self.course = course

    def get(self, route, tail, **options):
        return self.client.get(f"/api/v1/{route}/{self.course}/{tail}", **options)

    def post(self, route, tail, body=None, **options):
        return self.client.post(f"/api/v1/{route}/{self.course}/{tail}", json=body, **options)

    def start(self, students=1, config=SIMPLE, **body):
        data(self.post("grading_config", "hw", config))
        envs = [{"N": n} for n in range(students)] if isinstance(students, int) else students
        reply = self.post("grading_run", "hw", {"students_env": envs, **body})
        return data(reply)["grading_run_id"]

    def status(self, run_id):
        return data(self.get("grading_run_status", run_id))

    def jobs(self, run_id):
        return self.status(run_id)["student_jobs_state"]

    def log(self, job_id):
        return data(self.get("grading_job_log", job_id))

    def workers(self):
        return data(self.get("worker", "all"))["worker_nodes"]


class Grader:
    def __init__(self, client, worker_id):
        self.client = client
        self.id = worker_id

    def register(self, hostname="host"):
        return self.client.post(f"/api/v1/worker/{self.id}", json={"hostname": hostname})

    def heartbeat(self):
        return self.client.post(f"/api/v1/heartbeat/{self.id}")

    def poll(self):
        return self.client.get(f"/api/v1/grading_job/{self.id}")

    def take(self):
        return data(self.poll())["grading_job_id"]

    def post(self, job_id, success=True, **overrides):
        body = result(job_id, success, **overrides)
        return self.client.post(f"/api/v1/grading_job/{self.id}", json=body)

    def work(self, success=True, **overrides):
        job = data(self.poll())
        data(self.post(job["grading_job_id"], success, **overrides))
        return job


class Broadway:
    """Two courses, `cs1` and `cs2`, and any number of graders."""

    def __init__(self, app, store, now):
        courses_file.apply(store, COURSES, now=now)
        self.app = app
        self.cs1 = self.front_end("cs1", "cs1-admin")
        self.cs2 = self.front_end("cs2", "cs2-admin")

    def front_end(self, course, token):
        return FrontEnd(client_with(self.app, token), course)

    def grader(self, worker_id="g", *, register=True):
        grader = Grader(client_with(self.app, CLUSTER_TOKEN), worker_id)
        if register:
            data(grader.register())
        return grader
