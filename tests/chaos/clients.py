"""What staff, students and front ends do, and a note in the history of all that they are told."""

import json
import random
import threading
import time
from contextlib import suppress
from datetime import datetime

import urllib3

from callboard.client import CallboardError, Client, Conflict, NotFound, Unavailable
from callboard.common.ids import random_id
from tasks.app import make_app
from tasks.dispatch import BROKER_ERRORS
from tasks.names import SUBMIT_QUEUE, SUBMIT_RUN
from tests.chaos import history as saw
from tests.chaos.history import Verdict
from tests.support import students
from tests.support.api import OPERATOR_TOKEN
from tests.support.classes import write_tree
from tests.support.hand_ins import is_benching
from tests.support.podman import IMAGE

COURSE, MODEL = "cs1", "m"
_CALL_SECONDS = 4
_POLL_SECONDS = 0.3
_STAGE_SECONDS = 3  # short enough for a freeze to outlast it
_LIMITS = {"memory": "96m", "disk": "24m", "processes": 64}
_SCORED, IN_IMAGE = "scored", "in-image"  # autograders
# No worker allows a privileged stage, so those are left to Broadway's graders.
FOR_GRADERS, FOR_ANYONE = "for-graders", "for-anyone"
_PASSED, _FAILED = Verdict("graded", True), Verdict("graded", False)
_MODEL = """
import time

class Model:
    def predict(self, payload):
        time.sleep(0.03)
        return {{"asked": payload, "mark": "{mark}"}}
"""


class GaveUp(Exception):
    """The clients were told to stop while one still waited."""


class Clients:
    """Each call goes to any of the webs, and is repeated until it is answered or `stopped`."""

    def __init__(self, fleet, urls, history):
        self.history = history
        self.stopped = threading.Event()
        self.mark = f"job-of-{random_id()}"  # on the command line of every pipeline's stage
        self._urls = urls
        self._webs = [Client(url, OPERATOR_TOKEN, timeout=_CALL_SECONDS, retries=0) for url in urls]
        self._celery = make_app(fleet.broker_url, fail_fast=True)
        self._folder = fleet.folder / "clients"
        self._last_read = {}
        self._printed = {}  # by run: what each job prints
        self._earned = {}  # by assignment, then student
        self._benched = set()
        self._stage_seconds = _STAGE_SECONDS
        self.webhook_secret = None

    def set_up(self, stage_seconds=_STAGE_SECONDS):
        def create_course(web):
            with suppress(Conflict):  # the first reply was lost
                web.courses.create(COURSE)

        script = 'sleep "${NAP:-0}"; printf %s "$NAME"; exit "${STATUS:-0}"'
        stage = {"image": "host", "entrypoint": ["sh", "-c", script, self.mark]}
        self._stage_seconds = stage_seconds
        stage["timeout"] = stage_seconds
        in_image = stage | {"image": IMAGE, "networking": False, "memory": _LIMITS["memory"]}
        self._insist("set up", create_course)
        self._put_pipelines("plain", stage | _LIMITS, phases=["student"])
        self._put_pipelines("phased", stage | _LIMITS)
        self._put_pipelines(FOR_ANYONE, in_image)
        self._put_pipelines(FOR_GRADERS, in_image | {"privileged": True})
        self.add_assignment(_SCORED)

    def _put_pipelines(self, name, stage, phases=("pre_processing", "student", "post_processing")):
        config = {f"{phase}_pipeline": [stage] for phase in phases}
        self._insist("set up", lambda web: web.assignments.put(COURSE, name, config))

    def add_webhook(self, url):
        def add(web):
            for hook in list(web.webhooks.list()):  # its reply was lost, and with it the secret
                web.webhooks.remove(hook["id"])
            return web.webhooks.add(COURSE, url)

        self.webhook_secret = self._insist("set up", add)["secret"]
        self.history.append(saw.WebhookAdded())

    def add_assignment(self, name, tool="cat", with_solution=False, **settings):
        files = students.autograder(tool, timeout=self._stage_seconds, **_LIMITS, **settings)
        folder = write_tree(self._folder / name, files)
        self._insist("set up", lambda web: web.submissions.put_autograder(COURSE, name, folder))
        if with_solution:
            work = write_tree(self._folder / f"{name}-solution", {"answer.sh": "echo 10"})
            self._insist("set up", lambda web: web.submissions.put_solution(COURSE, name, work))
        self._earned[name] = {}

    def submit_class(self, assignment="phased"):
        """Three phases, and a student who deserves to fail."""
        key = random_id()
        students = [{"NAME": f"{key}-{n}", "NAP": n / 4, "STATUS": int(n == 2)} for n in range(4)]
        run = self._insist(
            "submit", lambda web: web.runs.submit(COURSE, assignment, students, idempotency_key=key)
        )
        self._printed[run["id"]] = ["", *(each["NAME"] for each in students), ""]
        return self._acknowledged(key, run["id"], [_PASSED] * 3 + [_FAILED] + [_PASSED] * 2)

    def submit_work(self, assignment=_SCORED, *, score=None, judged_at_once=True):
        """One student's file. A first result that a regrade may mend is not judged at once."""
        score = score or random.randint(1, 10)
        verdict = Verdict("graded", True, score) if judged_at_once else None
        return self._hand_in(assignment, students.honest(score), score, verdict)

    def submit_greed(self, name):
        """Which of its limits it passes first may vary."""
        return self._hand_in(_SCORED, students.GREEDY[name], 0, None)

    def _hand_in(self, assignment, program, earned, verdict):
        key = random_id()
        work = write_tree(self._folder / key, {"answer.sh": program})

        def submit(web):
            return web.submissions.submit(COURSE, assignment, key, work, idempotency_key=key)

        job = self._insist("submit", submit)
        self._earned[assignment][key] = earned
        return self._acknowledged(key, job["run"], [verdict])

    def barred_from(self, assignment):
        return {bar["worker"] for bar in self._soundness(assignment)["bars"]}

    def read_final_scores(self):
        """A last student has full marks, by which a sound worker proves itself if none had."""
        for run in [self.submit_work(it, score=10, judged_at_once=False) for it in self._earned]:
            self.follow(run)
        for assignment, earned in self._earned.items():
            while self._soundness(assignment)["review_due"] or self._running_runs(assignment):
                self.pause(_POLL_SECONDS)
            given = self._scores(assignment)
            self.history.extend(
                saw.FinalScore(assignment, student, score, given.get(student))
                for student, score in earned.items()
            )

    def read_workers(self, with_podman=()):
        """The others always fail the check of Docker."""

        def read(web):
            return [web.workers.get(worker["id"]) for worker in web.workers.list()]

        for worker in self._insist("read the workers", read):
            for line in worker["history"]:
                at = datetime.fromisoformat(line["at"])
                benched = saw.Benched(worker["id"], at, line["why"])
                has_failed = line["event"] == "check_failed" and worker["id"] in with_podman
                if (is_benching(line) or has_failed) and benched not in self._benched:
                    self._benched.add(benched)
                    self.history.append(benched)

    def submit_by_celery(self, nap=0.5):
        key = random_id()
        arguments = {"course": COURSE, "assignment": "plain", "token": OPERATOR_TOKEN}
        arguments |= {"students_env": [{"NAP": nap}], "idempotency_key": key}
        reply = self._insist("submit", lambda _: self._ask_celery(arguments))
        return self._acknowledged(key, reply["run_id"], [_PASSED])

    def read_run(self, run):
        def read(web):
            try:
                state = web.runs.get(run)["state"]
                return saw.RunRead(run, state, tuple(map(_job_seen, web.jobs.list(run))))
            except NotFound:
                return saw.RunRead(run, None)

        return self._note_if_new(run, self._insist("read a run", read))

    def follow(self, run):
        while self.read_run(run).state == "running":
            self.pause(_POLL_SECONDS)

    def read_everything(self):
        for run in dict.fromkeys(event.run for event in self.history.of(saw.Submitted)):
            jobs = self.read_run(run).jobs
            for job, printed in zip(jobs, self._printed.get(run, ()), strict=False):
                if job.result and printed:
                    self.history.append(saw.LogRead(job.id, printed, self._log_of(job.id)))
        runs = self._insist("list runs", lambda web: list(web.runs.list()))
        asked_for = tuple(run["id"] for run in runs if not run["regrade"])
        regrades = tuple(run["id"] for run in runs if run["regrade"])
        self.history.append(saw.RunsListed(asked_for, regrades))

    def roll_out(self):
        """A new version on two replicas, followed until its deploy has ended somehow."""
        mark = random_id()
        source = write_tree(self._folder / mark, {"model.py": _MODEL.format(mark=mark)})
        version = self._insist("add", lambda web: web.models.add(MODEL, source))["version"]
        self.history.append(saw.VersionAdded(version, mark))
        begun = self._insist(
            "deploy", lambda web: web.models.deploy(MODEL, version=version, replicas=2, timeout=60)
        )
        self.history.append(saw.DeployBegun(begun["generation"]))
        while self.read_model().state == "DEPLOYING":
            self.pause(_POLL_SECONDS)

    def read_model(self):
        def read(web):
            try:
                model = web.models.get(MODEL)
            except NotFound:
                return saw.ModelRead(None)
            versions = tuple(each["version"] for each in model["versions"])
            return saw.ModelRead(model["state"], model["generation"], versions)

        return self._note_if_new(MODEL, self._insist("read the model", read))

    def undeploy(self):
        self._insist("undeploy", lambda web: web.models.undeploy(MODEL))

    def predict(self):
        asked = random_id()
        answer = self._insist("predict", lambda web: web.models.predict(MODEL, asked, timeout=3))
        self.history.append(saw.Predicted(asked, answer["version"], answer["output"]))

    def monitor(self):
        """The routes that read the predictions' figures from Redis."""
        headers = {"Authorization": f"Bearer {OPERATOR_TOKEN}"}
        for route in ("/metrics", "/_plugins/_ml/profile"):
            with suppress(urllib3.exceptions.HTTPError):
                url = random.choice(self._urls) + route
                reply = urllib3.request("GET", url, headers=headers, timeout=2, retries=False)
                if reply.status not in (200, 503):
                    self.history.append(saw.Refused(route, str(reply.status), reply.reason))

    def pause(self, seconds):
        if self.stopped.wait(seconds):
            raise GaveUp

    def _insist(self, call, request):
        while True:
            try:
                return request(random.choice(self._webs))
            except CallboardError as error:
                self.history.append(saw.Refused(call, error.code, str(error)))
            self.pause(_POLL_SECONDS)

    def _ask_celery(self, arguments):
        deadline = time.monotonic() + _CALL_SECONDS
        with suppress(*BROKER_ERRORS):
            task = self._celery.send_task(
                SUBMIT_RUN, kwargs=arguments, queue=SUBMIT_QUEUE, ignore_result=True
            )
            while time.monotonic() < deadline:
                self.pause(0.1)
                answer = self._celery.backend.get_task_meta(task.id)
                if answer["status"] == "SUCCESS":
                    return answer["result"]
                if answer["status"] == "FAILURE":
                    raise answer["result"]
        raise Unavailable("no answer came through Celery")

    def _soundness(self, assignment):
        return self._insist("ask", lambda web: web.submissions.soundness(COURSE, assignment))

    def _running_runs(self, assignment):
        which = {"course": COURSE, "assignment": assignment, "state": "running"}
        return self._insist("list runs", lambda web: list(web.runs.list(**which)))

    def _scores(self, assignment):
        lines = self._insist("read grades", lambda web: list(web.grades.list(COURSE, assignment)))
        return {line["student"]: line["score"] for line in lines}

    def _log_of(self, job):
        def read(web):
            with suppress(NotFound):
                return web.jobs.log(job)["stdout"]

        return self._insist("read a log", read)

    def _acknowledged(self, key, run, deserved):
        self.history.append(saw.Submitted(key, run, tuple(deserved)))
        return run

    def _note_if_new(self, subject, read):
        if self._last_read.get(subject) != read:
            self._last_read[subject] = read
            self.history.append(read)
        return read


def _job_seen(job):
    attempts = tuple("opinion" if "score" in each else each["status"] for each in job["attempts"])
    if (result := job["result"]) is None:
        return saw.JobSeen(job["id"], attempts, None, None)
    verdict = Verdict(result["status"], result["success"], result["score"])
    whole = json.dumps({"at": job["finished_at"], **result}, sort_keys=True)
    return saw.JobSeen(job["id"], attempts, verdict, whole, result["worker"])
