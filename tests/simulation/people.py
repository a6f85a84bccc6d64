"""What staff and operators ask for. They pick their targets from the record, as from a listing."""

import io
import zipfile
from collections import Counter

from callboard.access.viewers import OPERATOR
from callboard.common.messages import Outcome
from callboard.grading import regrades
from callboard.grading.regrade_selection import Selection
from callboard.grading.regrades import RegradeRequest
from callboard.jobs import cancelling, jobs, runs
from callboard.jobs.runs import RunRequest
from callboard.models import catalog
from callboard.models.desired_state import Autoscaling, Placement, RolloutPace
from callboard.models.registry import transfers, versions
from callboard.models.registry.transfers import Origin
from callboard.models.rollout import answers, deploys, undeploys
from callboard.protocol.job_states import Priority, Version
from callboard.protocol.webhook_states import Event
from callboard.upkeep import worker_lifecycle
from callboard.webhooks import hooks
from tests.simulation import classes
from tests.simulation.hosts import BROKEN_OPTIONS, STUDENTS
from tests.simulation.serving import AUTOSCALING

COURSES = ["cs1", "cs2"]
_ON_HOST = [{"image": "host", "timeout": 10}]
_IN_DOCKER = [{"image": "python", "timeout": 10}]
ASSIGNMENTS = {
    "plain": {"student_pipeline": _ON_HOST},
    "docker": {"student_pipeline": _IN_DOCKER},
    "phased": {
        "pre_processing_pipeline": _ON_HOST,
        "student_pipeline": _IN_DOCKER,
        "post_processing_pipeline": _ON_HOST,
    },
}
REPLICA_BYTES = 100


def _zipped_model():
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.py"), "class Model: ...")
    return out.getvalue()


_ZIP = _zipped_model()
_SOUND = {"memory_bytes": REPLICA_BYTES}


class People:
    def __init__(self, world, promises, features):
        self.world, self.promises, self.features = world, promises, features
        self.store, self.random = world.store, world.random

    def _any(self, collection, suits=lambda _: True):
        ids = [key for key, doc in collection.docs.items() if suits(doc)]
        return self.random.choice(ids) if ids else None

    def _key(self):
        return f"key {self.random.getrandbits(40)}"

    def submit(self):
        course, name = self.random.choice(COURSES), self.random.choice(list(ASSIGNMENTS))
        kinds = self.random.choices(STUDENTS, [6, 2, 1, 1, 1, 1], k=self.random.randint(0, 4))
        failing_pre = name == "phased" and self.random.random() < 0.15
        request = RunRequest(
            [{"STUDENT": kind} for kind in kinds],
            {"STUDENT": "fails"} if failing_pre else None,
            idempotency_key=self._key(),
            priority=Priority.STUDENT if len(kinds) == 1 else Priority.BULK,
        )
        self._start(course, name, request)

    def hand_in(self, name=None, earnings=None):
        name = name or self.random.choice(("unsolved", "unsolved", "solved"))
        earnings = earnings or self.random.choices(
            (0, 7, classes.FULL), k=self.random.randint(1, 4)
        )
        self._start(COURSES[0], name, classes.request(earnings, self._key()))

    def _start(self, course, name, request):
        def route(now):
            outcome = runs.submit(self.store, course, name, request, now=now)
            return self.promises.started_run(request.idempotency_key, outcome)

        self.world.call_until_answered("submit", route)

    def regrade(self):
        if job_id := self._any(self.store.jobs, lambda job: job["result"] and job["attempts"]):
            job = self.store.jobs.docs[job_id]
            suspects = [job["attempts"][-1]["worker"]] if self.random.random() < 0.4 else []
            selection = Selection([job["run"]], workers=suspects)
            request = RegradeRequest(selection, self.random.choice(list(Version)), self._key())

            def route(now):
                outcome = regrades.start(self.store, request, OPERATOR, now=now)
                return self.promises.started_run(request.idempotency_key, outcome)

            self.world.call_until_answered("regrade", route)

    def cancel_job(self):
        def route(now):
            job = jobs.get(self.store, job_id, OPERATOR)
            messages = cancelling.cancel_job(self.store, job, "staff", now=now)
            self.promises.cancelled_job(job_id)
            return Outcome(None, messages)

        if job_id := self._any(self.store.jobs, lambda job: job["run"] and not job["result"]):
            self.world.call("cancel job", route)

    def cancel_run(self):
        def route(now):
            messages = cancelling.cancel_run(self.store, run_id, "staff", now=now)
            self.promises.cancelled_run(run_id)
            return Outcome(None, messages)

        if run_id := self._any(self.store.runs, lambda run: not run["finished_at"]):
            self.world.call("cancel run", route)

    def add_webhook(self):
        course = self.random.choice(COURSES)

        def route(now):
            hook = hooks.add(self.store, course, "https://lms.example/", list(Event), now=now)
            self.promises.added_webhook(hook)
            return Outcome(hook, [])

        self.world.call("add webhook", route)

    def remove_webhook(self):
        if hook_id := self._any(self.store.webhooks):
            self.world.call(
                "remove webhook", lambda _: Outcome(hooks.remove(self.store, hook_id), [])
            )

    def drain(self):
        if worker := self._any(self.store.workers):
            seconds = self.random.choice((0, 4, None))
            self.world.call(
                "drain", lambda now: worker_lifecycle.drain(self.store, worker, seconds, now=now)
            )

    def resume(self, worker=None):
        if worker := worker or self._any(self.store.workers, lambda w: w["status"] != "active"):
            self.world.call(
                "resume", lambda now: worker_lifecycle.resume(self.store, worker, now=now)
            )

    def _model_options(self):
        broken = BROKEN_OPTIONS if self.random.random() < 0.25 else {}
        return self.random.choice("mmmn"), {"memory_bytes": REPLICA_BYTES, **broken}

    def add_version(self):
        name, options = self._model_options()

        def route(now):
            outcome = versions.add(self.store, name, [_ZIP], options, now=now)
            return self.promises.added_version(outcome)

        self.world.call("add version", route, self._perhaps_deploy)

    def upload_in_chunks(self):
        """Some uploads are never finished."""
        name, options = self._model_options()
        chunks = [_ZIP[:50], _ZIP[50:]][: self.random.choice((1, 2, 2, 2))]

        def announce(now):
            outcome = transfers.expect(self.store, name, Origin(2), options, extra={}, now=now)
            return self.promises.added_version(outcome)

        def upload(model, number):
            def route(now):
                version, data = model.versions[-1], [chunks[number]]
                messages = transfers.put_chunk(self.store, model, version, number, data, now=now)
                return Outcome(None, messages)

            self.world.call("upload chunk", route)

        def hear(model):
            self._perhaps_deploy(model)
            for number in range(len(chunks) if hasattr(model, "versions") else 0):
                self.world.after(self.random.uniform(0, 4), upload, model, number)

        self.world.call("announce version", announce, hear)

    def _perhaps_deploy(self, model):
        if hasattr(model, "versions") and self.random.random() < 0.8:
            self.deploy(model.id)

    def _change_model(self, name, change, model_id=None, **facts):
        def route(now):
            return self.promises.showed_model(change(model_id, now))

        if model_id := model_id or self._any(self.store.models):
            self.world.call(name, route, **facts)

    def _some_hosts(self, chance):
        host = self._any(self.store.workers, lambda worker: worker["kind"] == "callboard")
        return [host] if host and self.random.random() < chance else []

    def deploy(self, model_id=None):
        options = {
            "placement": Placement(self.random.choice((None, None, 1, 2)), self._some_hosts(0.15)),
            "pace": self.random.choice((RolloutPace(), RolloutPace(max_surge="1"))),
            "rollback": self.random.random() < 0.7,
            "timeout": 12,
        }
        if "autoscaling" in self.features and self.random.random() < 0.8:
            rule = Autoscaling(**AUTOSCALING, min_replicas=self.random.randint(0, 1))
            options["placement"] = Placement(autoscaling=rule)
        self._change_model(
            "deploy",
            lambda model, now: deploys.deploy(self.store, model, **options, now=now),
            model_id,
        )

    def scale(self):
        count = self.random.randint(1, 3)
        self._change_model(
            "scale", lambda model, now: deploys.scale(self.store, model, count, now=now)
        )

    def try_canary(self):
        def begin(model_id, now):
            model = catalog.by_id(self.store, model_id)
            if model.versions[-1].number == model.last_deployed:
                self.world.send(
                    versions.add(self.store, model.name, [_ZIP], _SOUND, now=now).messages
                )
            return deploys.deploy(self.store, model_id, canary=10, timeout=12, now=now)

        if model_id := self._any(self.store.models, lambda model: model["state"] == "DEPLOYED"):
            self._change_model("deploy", begin, model_id)
            ending = self.random.choice((self._promote, self._fail_canary))
            self.world.after(self.random.uniform(1, 30), ending, model_id)

    def _fail_canary(self, model_id):
        def fail(model_id, now):
            run = answers.Run("", wanted["version"], answers.Verdict.VERSIONS_FAULT, "it is wrong")
            report = answers.Report("web", Counter({run: 6}))
            outcome = answers.submit(self.store, model_id, report, now=now)
            return self.promises.heard_of_faults(wanted["version"], outcome)

        wanted = self.store.models.docs.get(model_id, {}).get("wanted")
        if wanted and wanted["canary"]:
            self._change_model("report faults", fail, model_id)

    def _promote(self, model_id):
        self._change_model(
            "promote", lambda model, now: deploys.promote(self.store, model, now=now), model_id
        )

    def call_model(self):
        def submit(model_id, now):
            return answers.submit(self.store, model_id, report, now=now)

        report = answers.Report("web", requests=self.random.randint(1, 9))
        self._change_model("report requests", submit, requests=report.requests)

    def roll_back(self):
        self._change_model(
            "roll back", lambda model, now: deploys.roll_back(self.store, model, now=now)
        )

    def undeploy(self):
        hosts = self._some_hosts(0.3)

        def change(model_id, now):
            undeploy, messages = undeploys.undeploy(self.store, model_id, hosts, now=now)
            return Outcome(undeploy.model, messages)

        self._change_model("undeploy", change)

    def remove_version(self):
        def change(model_id, now):
            oldest = catalog.by_id(self.store, model_id).versions[0]
            return versions.remove(self.store, model_id, oldest.number, now=now)

        self._change_model("remove version", change)

    def delete_model(self):
        force = self.random.random() < 0.5

        def route(now):
            if force:
                self.world.send(undeploys.undeploy(self.store, model_id, now=now).messages)
            messages = undeploys.delete(self.store, model_id, now=now)
            self.promises.deleted_model(model_id)
            return Outcome(None, messages)

        if model_id := self._any(self.store.models):
            self.world.call("delete model", route)
