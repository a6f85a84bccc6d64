"""Make-believe workers. They keep to the protocol as the agent and Broadway's grader do."""

from callboard.access.viewers import OPERATOR
from callboard.common.documents import unpack
from callboard.common.errors import CallboardError, DuplicateWorker, StaleIncarnation
from callboard.common.messages import Outcome
from callboard.compat.broadway import graders
from callboard.fleet import workers
from callboard.fleet.registration import Offer
from callboard.jobs import attempts, jobs
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Status
from callboard.protocol.replica_reports import HeldState
from callboard.protocol.worker_states import DISK, Departure, Kind
from callboard.upkeep import worker_lifecycle
from callboard.upkeep.worker_lifecycle import Heartbeat
from tests.simulation import classes, shortages
from tests.simulation.promises import Broken
from tests.simulation.world import NO_ANSWER, SETTINGS

_RETRY = 3
_STUDENT_VERDICTS = {
    "passes": Status.GRADED,
    "fails": Status.GRADED,
    "loops": Status.TIMED_OUT,
    "hogs": Status.OUT_OF_MEMORY,
    "trips the autograder": Status.GRADER_ERROR,
    "breaks hosts": Status.HOST_ERROR,
}
STUDENTS = list(_STUDENT_VERDICTS)


def is_success(reply):
    return reply is not NO_ANSWER and not isinstance(reply, CallboardError)


class Machine:
    """A process that can be killed, paused and started again."""

    def __init__(self, world, promises, worker_id):
        self.world, self.promises, self.store, self.id = world, promises, world.store, worker_id
        self.sickness = self.room = None
        self.up = False
        self.paused_until = 0
        self._life = 0

    def start(self):
        if not self.up:
            self.up, self.paused_until = True, 0
            self._boot()

    def kill(self):
        self.up = False
        self._life += 1

    def later(self, seconds, action, *args):
        self.world.after(seconds, self._run, self._life, action, *args)

    def _run(self, life, action, *args):
        if life == self._life and self.up:
            if (pause := self.paused_until - self.world.seconds) > 0:
                self.later(pause + 0.001, action, *args)
            else:
                action(*args)

    def _call(self, name, route, hear, **facts):
        life = self._life
        self.world.call(
            name, route, lambda reply: self._run(life, hear, reply), worker=self.id, **facts
        )

    def _grade(self, job, done):
        """Calls `done` with the score and the status, unless the job hangs."""
        if not self.world.strikes("job hangs"):
            student = unpack(job["stages"])[0]["env"].get("STUDENT", "passes")
            broke = self.world.strikes("host error")
            status, score = _STUDENT_VERDICTS[student], int(student == "passes")
            if "submission" in job:
                status, score = classes.verdict(self.store, job, self.sickness)
            seconds = self.world.random.uniform(0.1, self.world.random.choice((1, 9, 9)))
            self.later(seconds, done, score, Status.HOST_ERROR if broke else status)


class Host(Machine):
    def __init__(self, world, promises, worker_id, abilities, slots, memory_bytes):
        super().__init__(world, promises, worker_id)
        self.abilities, self.slots, self.memory_bytes = abilities, slots, memory_bytes
        self.problems = {}
        self.outbox = {}  # on disk, so it outlives the process
        self.replicas = {}

    def _forget(self):
        self.incarnation = self.pool = self.leave_at = None
        self.running, self.replicas = set(), {}
        self.signalled = self.taking_work = self._calling = self._nudged = False
        self._claiming = self._alarm = 0

    def _boot(self):
        self._forget()
        for lease in self.outbox:
            self._report(lease)
        self.later(0.1, self._exchange)

    def terminate(self):
        self.signalled, self.taking_work = True, False
        self.leave_at = self.world.seconds + SETTINGS.drain_deadline
        self.nudge()

    def set_disk_full(self, full):
        self.problems = {DISK: "it is full"} if full else {}
        self.later(0, self.nudge)

    def nudge(self):
        self._nudged = True
        self._exchange()

    def _exchange(self):
        if self._calling:
            return
        self._calling, self._nudged = True, False
        if self._is_ready_to_leave():
            self._sign_off()
        elif self.incarnation is None:
            self._register()
        else:
            self._heartbeat()

    def _again_in(self, seconds):
        self._calling = False
        self._alarm += 1
        self.later(0.05 if self._nudged else seconds, self._ring, self._alarm)

    def _ring(self, alarm):
        if alarm == self._alarm:
            self._exchange()

    def _is_ready_to_leave(self):
        if self.leave_at is None:
            return False
        busy = self.incarnation and (self.running or self.outbox or self.replicas)
        return not busy or self.world.seconds >= self.leave_at

    def _register(self):
        offer = Offer(
            self.id,
            abilities=self.abilities,
            slots=self.slots,
            memory_bytes=self.memory_bytes,
            problems=self.problems,
            key=f"key of {self.id}",
        )

        def route(now):
            try:
                return self.promises.joined(
                    worker_lifecycle.join(self.store, self.id, offer, now=now)
                )
            except DuplicateWorker:
                raise Broken(4, f"{self.id} was refused its own id") from None

        def hear(reply):
            if is_success(reply):
                self.incarnation, self.pool = reply["incarnation"], reply["pool"]
            self._again_in(0.01 if self.incarnation else _RETRY)

        self._call("register", route, hear)

    def _sign_off(self):
        incarnation = self.incarnation

        def route(now):
            worker = workers.current(self.store, self.id, incarnation)
            messages = worker_lifecycle.leave(self.store, worker, Departure.SIGNED_OFF, now=now)
            self.promises.signed_off(self.id, incarnation)
            return Outcome(None, messages)

        if incarnation:
            self._call("sign off", route, lambda _: None)
        self.kill()

    def _heartbeat(self):
        beat = Heartbeat(
            self.incarnation,
            sorted({*self.running, *self.outbox}),
            {"abilities": self.abilities, "limits": {}, "problems": self.problems},
            max(0, self.leave_at - self.world.seconds) if self.signalled else None,
            list(self.replicas.values()),
            room=self.room,
        )

        def route(now):
            outcome = worker_lifecycle.heartbeat(self.store, self.id, beat, now=now)
            return self.promises.answered_heartbeat(beat, outcome)

        def hear(reply):
            if is_success(reply):
                self._obey(reply, beat)
            elif isinstance(reply, StaleIncarnation):
                self.incarnation, self.taking_work = None, False
                self.running, self.replicas = set(), {}
            pause = SETTINGS.heartbeat_interval if is_success(reply) else 0.5
            if self.leave_at is not None:
                pause = min(pause, _RETRY)
            self._again_in(pause)

        self._call("heartbeat", route, hear)

    def _obey(self, reply, beat):
        self.running -= set(reply["revoked"])
        self._obey_orders({order["id"]: order for order in reply["replicas"]}, beat.replicas)
        if not self.signalled:
            within = reply["leave_within"]
            self.leave_at = None if within is None else self.world.seconds + within
        self.taking_work = reply["status"] == "active" and not self.signalled
        if reply["work_waiting"]:
            self.take_ticket()

    # Jobs

    def take_ticket(self):
        if not self.taking_work or len(self.running) + self._claiming >= self.slots:
            return
        incarnation = self.incarnation

        def route(now):
            worker = workers.current(self.store, self.id, incarnation)
            return self.promises.handed_out(attempts.claim(self.store, worker, now=now))

        def hear(job):
            self._claiming -= 1
            if job and is_success(job):
                self.running.add(job["lease"]["id"])
                self._grade(job, lambda *verdict: self._end_job(job, *verdict))
                self.take_ticket()

        self._claiming += 1
        self._call("claim", route, hear)

    def _end_job(self, job, score, status):
        if (lease := job["lease"]["id"]) in self.running:
            self.running.remove(lease)
            # Every report offers a score, even of a machine's fault.
            grade = {"score": score, "possible": 1, "visibility": self.world.visibility}
            void = None
            if self.room and job["run"] and self.world.strikes("shortage"):
                status, void = Status.HOST_ERROR, self.world.random.choice(shortages.VOIDS)
            report = Report(status, score > 0, stdout=lease, grade=grade, void=void)
            self.outbox[lease] = job, report
            self._report(lease)
            self.take_ticket()

    def _report(self, lease):
        claimed, report = self.outbox[lease]
        job_id = claimed["_id"]

        def route(now):
            job = jobs.get(self.store, job_id, OPERATOR)
            messages = attempts.finish(self.store, job, lease, report, now=now)
            if claimed["run"]:  # a proof leaves no job behind
                self.promises.took_report(job_id, lease, report)
            return Outcome(None, messages)

        def hear(reply):
            if reply is NO_ANSWER:
                self._report(lease)
            else:
                del self.outbox[lease]

        facts = {"job": job_id, "lease": lease, "status": report.status, "void": report.void}
        self._call("report", route, hear, **facts)

    # Replicas

    def _obey_orders(self, orders, sent):
        for held in sent:
            if held["id"] in orders or (now_held := self.replicas.get(held["id"])) is None:
                continue
            if now_held["state"] == HeldState.FAILED:
                del self.replicas[held["id"]]
            elif now_held["state"] != HeldState.STOPPING:
                self.replicas[held["id"]] = {"id": held["id"], "state": HeldState.STOPPING}
                self.later(self.world.random.uniform(0, 2), self._stopped, held["id"])
        for order in orders.values():
            if order["id"] not in self.replicas:
                self.replicas[order["id"]] = {"id": order["id"], "state": HeldState.LOADING}
                if not self.world.strikes("load hangs"):
                    self.later(self.world.random.uniform(0, 4), self._loaded, order)

    def _loaded(self, order):
        if self.replicas.get(order["id"], {}).get("state") != HeldState.LOADING:
            return
        if is_broken(order["spec"]):
            self.fail_replica(order["id"], "version")
        elif self.world.strikes("load fails"):
            self.fail_replica(order["id"], self.world.random.choice(("host", "host", "version")))
        else:
            self.replicas[order["id"]] = {"id": order["id"], "state": HeldState.READY}
            self.nudge()

    def fail_replica(self, replica_id, fault):
        failed = {"state": HeldState.FAILED, "fault": fault, "reason": "it broke"}
        self.replicas[replica_id] = {"id": replica_id, **failed}
        self.later(0, self.nudge)

    def _stopped(self, replica_id):
        self.replicas.pop(replica_id, None)
        self.nudge()


BROKEN_OPTIONS = {"threads": 13}  # marks a version that loads nowhere


def is_broken(spec):
    return spec.get("threads") == BROKEN_OPTIONS["threads"]


class Grader(Machine):
    """Broadway's HTTP grader: it polls, runs one job at a time, and exits if it is refused."""

    def __init__(self, world, promises, worker_id, shortcuts):
        super().__init__(world, promises, worker_id)
        self._shortcuts = shortcuts  # one for each web process

    def _boot(self):
        def route(now):
            outcome = graders.join(self.store, self.id, self.id, Kind.BROADWAY_HTTP, now=now)
            return self.promises.joined(outcome)

        def hear(reply):
            if not is_success(reply):
                return self.kill()
            self.later(SETTINGS.heartbeat_interval, self._heartbeat)
            return self._poll()

        self._call("broadway register", route, hear)

    def _heartbeat(self):
        def route(now):
            grader = graders.get(self.store, self.id)
            return graders.heartbeat(self.store, grader, Kind.BROADWAY_HTTP, now=now)

        self._call("broadway heartbeat", route, lambda _: None)
        self.later(SETTINGS.heartbeat_interval, self._heartbeat)

    def _poll(self):
        shortcuts = self.world.random.choice(self._shortcuts)

        def route(now):
            hand_out, messages = shortcuts.poll(self.id, now=now)
            if hand_out:
                self.world.note("broadway shortcut")
                return self.promises.handed_out(Outcome(hand_out.job, messages))
            grader = graders.get(self.store, self.id)
            job, more = graders.poll(self.store, grader, now=now)
            if job:
                shortcuts.remember(grader, job)
            return self.promises.handed_out(Outcome(job, messages + more))

        def hear(job):
            if job and is_success(job):
                # Its own time-out ends a hung container, but the result is never sent.
                ended = []
                self._grade(job, lambda *verdict: ended.append(self._post(job, *verdict)))
                self.later(15, lambda: ended or self._poll())
            else:
                self.later(6, self._poll)

        self._call("broadway poll", route, hear)

    def _post(self, job, score, status):
        shortcuts = self.world.random.choice(self._shortcuts)
        status = Status.GRADED if status is Status.GRADER_ERROR else status  # it can't tell
        crashed = status is Status.HOST_ERROR
        state = {"OOMKilled": status is Status.OUT_OF_MEMORY}
        stage = {"killed": status is Status.TIMED_OUT, "data": state}
        result = {
            "grading_job_id": job["_id"],
            "success": score > 0 and not crashed,
            "results": [{"success": False} if crashed else stage],
            "logs": {"stdout": "the container crashed" if crashed else "done"},
        }

        def route(now):
            taken, messages = shortcuts.finish(self.id, result, now=now)
            if not taken:
                messages = graders.finish(self.store, self.id, result, now=now)
            self.promises.took_broadway_result(job["_id"], self.id, status)
            return Outcome(None, messages)

        def hear(reply):
            self.kill() if isinstance(reply, CallboardError) else self._poll()

        self._call("broadway result", route, hear, status=status)
