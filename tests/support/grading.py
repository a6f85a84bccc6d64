"""Drives the fleet's and the grading rules under a fake clock, as web and control would."""

from callboard.access import courses
from callboard.access.viewers import OPERATOR
from callboard.courses import assignments
from callboard.fleet import liveness, workers
from callboard.fleet.registration import Offer
from callboard.jobs import attempts, jobs, runs
from callboard.jobs.leases import held_by
from callboard.jobs.runs import RunRequest
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Status
from callboard.settings.sweep_schedule import Pace
from callboard.status import minutes, totals
from callboard.upkeep import worker_lifecycle
from callboard.upkeep.sweeps import SWEEPS
from callboard.upkeep.worker_lifecycle import Heartbeat

STAGE = {"image": "host", "entrypoint": ["true"]}
PASSED = Report(Status.GRADED, success=True)
FAILED = Report(Status.GRADED, success=False)


class Board:
    def __init__(self, store, clock):
        self.store = store
        self.clock = clock
        self.messages = []
        self.skipped_sweeps = {minutes.sweep, totals.sweep}  # they only count, and slowly here
        liveness.stamp(store, now=clock())

    def join(self, worker_id, hostname="host", **offer):
        offer = Offer(hostname, **{"abilities": ["bubblewrap"], "slots": 4, **offer})
        return self._sent(worker_lifecycle.join(self.store, worker_id, offer, now=self.clock()))

    def worker(self, worker_id):
        return workers.get(self.store, worker_id)

    def heartbeat(self, worker_id, leases=None):
        """By default it lists all that the record says the worker holds."""
        if leases is None:
            leases = [job["lease"]["id"] for job in held_by(self.store, worker_id)]
        beat = Heartbeat(self.worker(worker_id)["incarnation"], leases)
        return self._sent(worker_lifecycle.heartbeat(self.store, worker_id, beat, now=self.clock()))

    def assign(self, course="cs1", assignment="hw", **config):
        if not self.store.courses.find_one({"_id": course}):
            courses.create(self.store, course, now=self.clock())
        config = {"student_pipeline": [STAGE], **config}
        assignments.put(self.store, course, assignment, config, now=self.clock())

    def submit(self, students=1, course="cs1", assignment="hw", **request):
        if not self.store.assignments.find_one({"_id": assignments.key(course, assignment)}):
            self.assign(course, assignment)
        envs = [{"N": n} for n in range(students)] if isinstance(students, int) else students
        request = RunRequest(envs, **request)
        self.clock.advance(0.001)
        return self._sent(runs.submit(self.store, course, assignment, request, now=self.clock()))

    def claim(self, worker_id):
        return self._sent(attempts.claim(self.store, self.worker(worker_id), now=self.clock()))

    def finish(self, claimed, report=PASSED):
        job, lease = self.job(claimed["_id"]), claimed["lease"]["id"]
        self.messages += attempts.finish(self.store, job, lease, report, now=self.clock())

    def job(self, job_id):
        return jobs.get(self.store, job_id, OPERATOR)

    def run(self, run_id):
        return runs.get(self.store, run_id, OPERATOR)

    def sweep(self):
        for sweep in SWEEPS[Pace.TICK] + SWEEPS[Pace.INTERVAL]:
            if sweep not in self.skipped_sweeps:
                self.messages += sweep(self.store, now=self.clock())

    def wait(self, seconds, beating=(), api_up=True):
        """Let time pass with sweeps running, and heartbeats from the workers in `beating`."""
        while seconds > 0:
            step = min(seconds, self.store.settings.heartbeat_interval / 2)
            self.clock.advance(step)
            seconds -= step
            if api_up:
                liveness.stamp(self.store, now=self.clock())
                for worker_id in beating:
                    self.heartbeat(worker_id)
            self.sweep()

    def _sent(self, outcome):
        self.messages += outcome.messages
        return outcome.value
