"""The five promises, checked at every write, at every reply and after every step.

It reads the stored documents directly and uses none of the rules that it judges.
"""

from callboard.protocol.job_states import RAN_WELL
from tests.simulation import classes
from tests.simulation.world import SETTINGS

_NAMES = {
    1: "nothing acknowledged is lost",
    2: "nothing stays stuck",
    3: "one result counts",
    4: "a reply is true when it is sent",
    5: "faults fall on whoever caused them",
}
_REPORTS = ("report", "broadway result")
_ATTEMPT_SECONDS = SETTINGS.pull_allowance + 10
_TICK = 0.002  # the server's clock shows whole milliseconds


class Broken(AssertionError):
    def __init__(self, promise, how):
        super().__init__(f"promise {promise} ({_NAMES[promise]}) is broken: {how}")


class Promises:
    def __init__(self, world):
        self.world, self.store = world, world.store
        self.watchers = []  # further checkers, which may have a `COLLECTION_changed`
        self.outages = []  # [start, end or None], like every time here in true seconds
        self.runs = {}  # acknowledged, by idempotency key
        self.versions = {}  # acknowledged, and not deleted on request: id to its model's
        self.webhooks = {}  # acknowledged, and when
        self.sick = {}  # by host, what is wrong with it
        self.taken_on_trust = set()  # sick hosts whose points no healthy one was there to check
        self._returned_at = {}  # the step at which a worker last became available
        self._departures = {}  # by incarnation; `None` while it lasts
        self._benched_at = {}  # the step since which a worker may not be given work
        self._revisions = {}  # every state that a model has been stored in
        self._replicas = {}  # every replica that has been stored, by id
        self.ended_at = {}  # by job and by run
        self._heard_at = {}  # by worker
        self._claimed_at = {}  # by lease
        self._unchecked = False

    def require(self, holds, promise, how):
        if not holds:
            raise Broken(promise, how)

    # Writes

    def changed(self, collection, before, after):
        self._unchecked = True
        if check := getattr(self, f"_{collection}_changed", None):
            check(before, after, self.world.operation)
        for watcher in self.watchers:
            if check := getattr(watcher, f"{collection}_changed", None):
                check(before, after, self.world.operation)

    def _runs_changed(self, before, run, operation):
        self.require(run, 1, "a run was deleted")
        if before and before["state"] != "running":
            self.require(run["state"] == before["state"], 1, "a run's ending changed")
        elif run["state"] == "running":
            self.require(run["checked_at"], 2, "no sweep will look at a running run")
        else:
            self.world.note(f"run {run['state']}")
            self.ended_at[run["_id"]] = operation.seconds
            if run["state"] != "cancelled":
                self._check_ending(run)

    def _check_ending(self, run):
        own = self._jobs_of(run["_id"])
        self.require(all(job["result"] for job in own), 4, "a run ended before its jobs")
        is_whole = len(own) == sum(run["sizes"].values())
        self.require(is_whole or run["state"] == "failed", 1, "a complete run lacks jobs")

    def _jobs_of(self, run_id):
        return [job for job in self.store.jobs.docs.values() if job["run"] == run_id]

    def _jobs_changed(self, before, job, operation):
        if not (before or job)["run"]:
            self.world.note(
                "proof begun" if not before else "proof goes on" if job else "proof ended"
            )
            return
        self.require(job, 1, "a job was deleted")
        if not before:
            earlier = [other for other in self._jobs_of(job["run"]) if not other["result"]]
            in_order = all(other["phase"] == job["phase"] for other in earlier)
            self.require(in_order, 3, "a phase began before the last one ended")
            return
        if before["result"]:
            self.require(job["result"] == before["result"], 3, "a job's result was replaced")
        closed = [attempt for attempt in before["attempts"] if "status" in attempt]
        self.require(job["attempts"][: len(closed)] == closed, 1, "an ended attempt changed")
        if job["state"] == "running":
            self._claimed_at.setdefault(job["lease"]["id"], operation.seconds)
            self.require(job["lease"]["expires_at"], 2, "a lease has no deadline")
            is_taken_over = before["lease"] and before["lease"]["id"] != job["lease"]["id"]
            self.require(not is_taken_over, 3, "a running job was leased again")
        elif before["state"] == "running" and len(job["attempts"]) == len(before["attempts"]):
            self._check_attempt(before["lease"], job, operation)
        elif before["state"] != job["state"]:
            self.world.note("job put back" if before["lease"] else "job cancelled while queued")
        if job["result"] and not before["result"]:
            self._check_result(job, operation)

    def _check_attempt(self, lease, job, operation):
        attempt = job["attempts"][-1]
        self.require(attempt["lease"] == lease["id"], 3, "one attempt ended another")
        if operation.name in _REPORTS:
            facts = operation.facts
            holds = (
                facts.get("lease", lease["id"]) == lease["id"]
                and facts["worker"] == lease["worker"]
            )
            self.require(holds, 3, "a report counted without the current lease")
            self.require(attempt["status"] == facts["status"], 5, "a verdict was changed")
            self.world.note(f"attempt {attempt['status']}")
            if job["state"] == "queued" and attempt["status"] != "host_error":
                self.require("autograder" in job, 3, "a pipeline's job is run a second time")
                self.world.note("second opinion asked")
        else:
            no_verdict = attempt["status"] in ("host_error", "cancelled")
            self.require(no_verdict, 5, "the server gave a student a verdict")
            self.world.note("taken back: " + attempt["detail"])
            if not attempt.get("excused") and attempt["status"] == "host_error":
                self._check_blame(attempt.get("death", lease["id"]), lease["worker"], operation)

    def _check_result(self, job, operation):
        result, self.ended_at[job["_id"]] = job["result"], operation.seconds
        if result["status"] not in RAN_WELL:
            unscored = result["score"] is None and not result["success"]
            self.require(unscored, 5, f"a job that ended as {result['status']} has a score")
        if result["status"] == "host_error":
            spent = sum(not attempt.get("excused") for attempt in job["attempts"])
            self.require(spent >= SETTINGS.max_attempts, 5, "a job was given up too early")
            self.world.note("job given up")
        if operation.name == "report":
            log = self.store.logs.docs.get(result["log"], {})
            own = [each["lease"] for each in job["attempts"] if each["worker"] == result["worker"]]
            leases = own if "autograder" in job else [operation.facts["lease"]]
            self.require(log.get("stdout") in leases, 3, "the log is another's")

    def _workers_changed(self, before, worker, operation):
        self.require(worker, 1, "a worker was deleted")
        worker_id, health = worker["_id"], worker["health"]
        if worker["alive"] and worker["status"] == "active":
            if self._benched_at.pop(worker_id, None) is not None or not before:
                self._returned_at[worker_id] = self.world.steps
        else:
            self._benched_at.setdefault(worker_id, self.world.steps)
        if before and before["incarnation"] == worker["incarnation"]:
            is_kept = worker["expires_at"] >= before["expires_at"] or self.world.steps_of_clock
            self.require(is_kept, 1, f"a heartbeat of {worker_id} was forgotten")
        if not before or before["last_seen"] != worker["last_seen"]:
            self._heard_at[worker_id] = operation.seconds
        if before and before.get("standing") != worker.get("standing"):
            self._check_standing(before, worker, operation)
        if before and before["revision"] == worker["revision"]:
            return
        for due in filter(None, (health["cooling_until"], health["hand_back_at"])):
            self.require(worker["check_at"], 2, "no sweep will look at a waiting worker")
            self.require(worker["check_at"] <= max(due, self.world.now), 2, "a check is too late")
        for line in worker["history"][len(before["history"]) if before else 0 :]:
            self.world.note(f"worker {line['event']}", worker_id)
        if worker["alive"]:
            self.require(not self._departures.get(worker["incarnation"]), 3, "the dead came back")
            self._departures[worker["incarnation"]] = None
        elif before["alive"]:
            self._check_departure(before, worker["departure"], operation)
        known = {failure["key"] for failure in before["health"]["failures"]} if before else ()
        for failure in health["failures"]:
            if failure["key"] not in known and not failure["work"][0].startswith("version "):
                self._check_blame(failure["key"], worker_id, operation)
                is_void = operation.facts.get("void") and failure["key"] == operation.facts["lease"]
                self.require(not is_void, 5, f"{worker_id} is blamed for a shortage")

    def _check_standing(self, before, worker, operation):
        worker_id = worker["_id"]
        for bar in classes.standing(worker, "bars"):
            if bar["expected"] is not None:
                self.require(worker_id in self.sick, 5, f"healthy {worker_id} was contradicted")
                self.world.note("worker contradicted")
            elif bar["why"]:
                self.world.note("worker fell short of the solution")
        is_proven = classes.standing(worker, "proven") != classes.standing(before, "proven")
        if is_proven and worker_id in self.sick:
            job = self.store.jobs.docs[operation.facts["job"]]
            tried = [*job.get("barred", []), *(each["worker"] for each in job["attempts"])]
            was_away = "a" in self._benched_at or (
                self._returned_at.get("a", operation.began) >= operation.began
            )
            is_excused = job["run"] and (was_away or "a" in tried)
            self.require(is_excused, 5, f"{worker_id}, which {self.sick[worker_id]}, is trusted")
            self.taken_on_trust.add(worker_id)

    def _check_departure(self, worker, departure, operation):
        self._departures[worker["incarnation"]] = departure
        if departure["cause"] == "removed":
            self.require(departure["excused"], 5, "a removal counts against the worker's jobs")
        if self.world.is_blurred:
            return
        now, heard_at = operation.seconds, self._heard_at[worker["_id"]]
        outages = [(start, min(end or now, now)) for start, end in self.outages]
        interval = SETTINGS.heartbeat_interval
        # A gap of up to an interval between two stamps passes for listening.
        ends = [end for start, end in outages if end - start > interval + _TICK]
        silent_since = max([heard_at, *ends])
        if departure["cause"] == "expired":
            # By the true time: a sweep that stalled may have read a stamp later than its `now`.
            was_patient = self.world.seconds - silent_since >= 2 * interval - _TICK
            self.require(was_patient, 5, "a worker expired while it could not be heard, or early")
        if silent_since > heard_at + _TICK:
            self.require(departure["excused"], 5, "a worker is blamed for our own outage")

    def _check_blame(self, key, worker_id, operation):
        """What counts against a worker, or costs a job an attempt, was the machine's doing."""
        if key in self._departures:
            left = self._departures[key]
            self.require(left and not left["excused"], 5, f"{worker_id} is blamed for leaving")
        elif operation.name in _REPORTS:
            is_own = operation.facts["status"] == "host_error"
            self.require(is_own, 5, f"{worker_id} is blamed for a student's fault")
        elif not self.world.is_blurred:
            ran_for = self.world.seconds - self._claimed_at.get(key, -_ATTEMPT_SECONDS)
            overdue = ran_for >= _ATTEMPT_SECONDS - _TICK
            self.require(overdue, 5, f"{worker_id} is blamed for a job that still had time")

    def _models_changed(self, before, model, operation):
        kept = {version["id"] for version in model["versions"]} if model else set()
        if operation.name in ("delete model", "remove version"):
            for version in before["versions"]:
                if version["id"] not in kept:
                    self.versions[version["id"]] = None
        if not model:
            self.world.note("model deleted")
            in_use = any(replica["state"] != "STOPPING" for replica in before["replicas"])
            self.require(not in_use, 4, "a model was deleted while it served")
            return
        self._revisions[model["_id"], model["revision"]] = model
        for line in model["history"][len(before["history"]) if before else 0 :]:
            self.world.note(f"model {line['event']}", model["name"], line["cause"])
        self._check_replicas(before, model)
        if not before:
            self.world.note(f"model {model['state']}", model["name"], "is new")
        else:
            self.require(model["revision"] == before["revision"] + 1, 1, "a change was overwritten")
            self.require(model["generation"] >= before["generation"], 1, "a command was undone")
            if model["wanted"] and not before["wanted"]:
                self.require(operation.name == "deploy", 1, "an undeploy was undone")

    def _check_replicas(self, before, model):
        replicas, wanted = model["replicas"], model["wanted"]
        was = {replica["id"]: replica["state"] for replica in before["replicas"]} if before else {}
        for replica in replicas:
            if (old := was.pop(replica["id"], "new")) != replica["state"]:
                self.world.note(f"replica {old} to {replica['state']}", replica["worker"])
                self.require(old != "STOPPING", 1, "a stop was undone")
                self._replicas[replica["id"]] = replica
        for old in was.values():
            self.world.note(f"replica {old} to gone")

        waits = [replica["deadline"] for replica in replicas if replica["state"] != "READY"]
        waits += [v["expires_at"] for v in model["versions"] if not v["file"] and not v["error"]]
        if model["state"] == "DEPLOYING" and not waits:
            waits.append(model["deadline"])
        watched = all(due and model["check_at"] and model["check_at"] <= due for due in waits)
        self.require(watched, 2, f"model {model['name']} waits, and no sweep will look in time")

        ready = [replica["version"] for replica in replicas if replica["state"] == "READY"]
        if model["state"] == "DEPLOYED":
            main = wanted["canary"]["stable"] if wanted["canary"] else wanted["version"]
            least = 0 if wanted["placement"]["autoscaling"] else 1
            is_true = ready.count(main) >= model["target"] >= least
            is_true &= set(ready) - {main} == {wanted["version"]} - {main}
            self.require(is_true, 4, "a model is DEPLOYED without its replicas")
        if not wanted:
            stopped = all(replica["state"] == "STOPPING" for replica in replicas)
            self.require(stopped, 4, "a model that nobody wants has replicas")

    # Steps

    def after_step(self):
        if not self._unchecked:
            return
        self._unchecked = False
        for version_id, model_id in self.versions.items():
            if model_id:
                self._check_version(version_id, self.store.models.docs.get(model_id))

    def _check_version(self, version_id, model):
        found = [v for v in (model["versions"] if model else ()) if v["id"] == version_id]
        self.require(found, 1, "an acknowledged version is gone")
        if file := found[0]["file"]:
            self.require(file["id"] in self.store.files.docs, 1, "a version's file is gone")

    # Replies. Each is called inside its operation, just before the reply is sent.

    def started_run(self, key, outcome):
        run = self.store.runs.docs.get(outcome.value)
        self.require(run and run["idempotency_key"] == key, 4, "an acknowledged run is not stored")
        self.require(self.runs.setdefault(key, run["_id"]) == run["_id"], 3, "a key made two runs")
        self.world.note(self.world.operation.name + " acknowledged")
        return outcome

    def joined(self, outcome):
        self.require(outcome.value["incarnation"] in self._departures, 4, "a join is not stored")
        return outcome

    def signed_off(self, worker_id, incarnation):
        self.require(self._departures[incarnation], 4, f"{worker_id} signed off, and is alive")

    def handed_out(self, outcome):
        if (job := outcome.value) and job["run"]:
            lease, stored = job["lease"], self.store.jobs.docs[job["_id"]]
            is_unfit = "solution" in job.get("autograder", {}) and lease["worker"] in self.sick
            self.require(not is_unfit, 5, "a host that fails the solution got a student's job")
            leases = [attempt["lease"] for attempt in stored["attempts"]]
            self.require(lease["id"] in leases, 4, "a lease that was handed out is not stored")
            benched = self._benched_at.get(lease["worker"], self.world.steps)
            self.require(benched >= self.world.operation.began, 4, "a benched worker got a job")
        return outcome

    def answered_heartbeat(self, beat, outcome):
        reply = outcome.value
        held = [job["lease"] for job in self.store.jobs.docs.values() if job["lease"]]
        valid = {lease["id"] for lease in held if lease["incarnation"] == beat.incarnation}
        self.require(valid.isdisjoint(reply["revoked"]), 4, "a valid lease was revoked")
        for order in reply["replicas"]:
            owner = self._replicas.get(order["id"], {}).get("incarnation")
            self.require(owner == beat.incarnation, 4, "a replica was ordered that is not stored")
        return outcome

    def took_report(self, job_id, lease, report):
        attempts = self.store.jobs.docs[job_id]["attempts"]
        stored = [a.get("status") for a in attempts if a["lease"] == lease and a.get("reported")]
        self.require(stored == [report.status], 4, "an acknowledged report is not stored")

    def took_broadway_result(self, job_id, worker_id, status):
        attempts = self.store.jobs.docs[job_id]["attempts"]
        stored = {each.get("status") for each in attempts if each["worker"] == worker_id}
        self.require(stored & {status, "cancelled"}, 4, "an acknowledged result is not stored")

    def cancelled_job(self, job_id):
        result = self.store.jobs.docs[job_id]["result"]
        self.require(result and result["status"] == "cancelled", 4, "a cancelled job goes on")

    def cancelled_run(self, run_id):
        is_over = all(job["result"] for job in self._jobs_of(run_id))
        is_stored = self.store.runs.docs[run_id]["state"] == "cancelled"
        self.require(is_stored and is_over, 4, "a cancelled run goes on")

    def added_webhook(self, hook):
        self.webhooks[hook["_id"]] = self.world.seconds

    def showed_model(self, outcome):
        model = outcome.value
        stored = self._revisions.get((model.id, model.revision), {})
        shown = {"state": model.state, "generation": model.generation, "reason": model.reason}
        self.require(shown.items() <= stored.items(), 4, "a model was shown as it never was")
        return outcome

    def heard_of_faults(self, version, outcome):
        wanted = outcome.value.wanted
        goes_on = wanted and wanted.canary and wanted.version == version
        self.require(not goes_on, 5, "a canary that fails its requests was not rolled back")
        self.world.note("canary failed its requests")
        return outcome

    def added_version(self, outcome):
        self.versions.setdefault(outcome.value.versions[-1].id, outcome.value.id)
        self._unchecked = True
        return self.showed_model(outcome)

    def deleted_model(self, model_id):
        self.require(model_id not in self.store.models.docs, 4, "a deleted model is still there")
