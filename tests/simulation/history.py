"""One history: a fleet, a minute of commands and faults, and then calm until all has settled."""

import random
import secrets
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import partial
from itertools import product
from types import SimpleNamespace
from unittest.mock import patch

from callboard.access import courses
from callboard.common import http_calls
from callboard.common.messages import (
    DeliveriesDue,
    LmsTurn,
    ModelArrival,
    ModelStep,
    Nudge,
    Tickets,
)
from callboard.compat.broadway.shortcuts import Shortcuts
from callboard.courses import assignments
from callboard.fleet import liveness
from callboard.lti import turns
from callboard.models.registry import transfers, versions
from callboard.models.rollout.finalize import finalize
from callboard.settings.sweep_schedule import Pace
from callboard.upkeep import timers
from callboard.upkeep.sweeps import SWEEPS
from callboard.webhooks import sending
from tests.simulation import classes, course, features, memory, settling, shortages
from tests.simulation.hosts import Grader, Host
from tests.simulation.joining import Invitations, JoinedHost
from tests.simulation.lms import Lms
from tests.simulation.people import ASSIGNMENTS, COURSES, REPLICA_BYTES, People
from tests.simulation.promises import Broken, Promises
from tests.simulation.serving import Serving
from tests.simulation.world import SETTINGS, World

STORM_SECONDS = 60
SETTLE_SECONDS = 900
_SWEEP_SECONDS = {Pace.TICK: 5, Pace.INTERVAL: 10, Pace.MINUTE: 60}
_NOT_SIMULATED = ("callboard.status.", "callboard.access.")  # charts and sign-ins

# How often each command is given, relative to the others.
_GRADING = {"regrade": 3, "cancel_job": 1, "cancel_run": 1}
_MODELS = {
    "add_version": 3,
    "upload_in_chunks": 1,
    "deploy": 1.5,
    "scale": 1,
    "roll_back": 1,
    "undeploy": 1,
    "remove_version": 0.7,
    "delete_model": 0.7,
}
_FLEET = {"drain": 1, "resume": 0.7}
_COMMANDS = {
    "pipelines": {"submit": 6, **_GRADING},
    "classes": {"hand_in": 8, **_GRADING},
    "uploads": _GRADING,
    "webhooks": {"add_webhook": 1.5, "remove_webhook": 0.3},
    "models": _MODELS,
    "canaries": {"try_canary": 8},
    "autoscaling": {"call_model": 8},
}
_CLOCK_STEPS = (-3600, -40, 40, 3600)  # seconds


class Failed(AssertionError):
    """A history broke a promise, or a rule raised what it should not. The cause is chained."""

    def __init__(self, seed, cause):
        super().__init__(
            f"seed {seed}: {cause!r}\nreplay it with: python -m tests.simulation --replay {seed}"
        )


class History:
    def __init__(self, seed, make_database=memory.Database):
        self.seed = seed
        self.world = world = World(seed, make_database)
        self.random = world.random
        self.promises = Promises(world)
        self.features = features.of(seed)
        self.people = People(world, self.promises, self.features)
        self.course = self.lms = None
        self.machines, self.lost_for_good = {}, []
        self.received = set()  # the ids of the deliveries that a receiver accepted
        self.cramped = self.random.random() < 0.15
        self._commands = {}  # and how often each is given
        self._sweeps = {
            pace: [sweep for sweep in sweeps if not sweep.__module__.startswith(_NOT_SIMULATED)]
            for pace, sweeps in SWEEPS.items()
        }
        world.changed, world.after_step = self.promises.changed, self.promises.after_step
        world.deliver, world.rival = self._deliver, self._race

    def run(self):
        try:
            with self._sealed_off():
                self._begin()
                self._suffer()
                self._settle()
        except Exception as error:
            raise Failed(self.seed, error) from error
        return self

    @contextmanager
    def _sealed_off(self):
        """Ids come from the seed, time from the fake clock, and webhooks reach no network."""
        stand_ins = [
            (secrets, "token_bytes", random.Random(f"ids {self.seed}").randbytes),
            (versions, "time", SimpleNamespace(monotonic=lambda: self.world.seconds)),
            (versions, "UPLOAD_TIME", timedelta(seconds=40)),
            (timers, "UPLOAD_TIME", timedelta(seconds=40)),
            (timers, "move", partial(self._move_timers, timers.move)),
            (http_calls, "call", self._receive_webhook),
        ]
        with ExitStack() as stack:
            for stand_in in stand_ins:
                stack.enter_context(patch.object(*stand_in))
            yield

    def _begin(self):
        world, store = self.world, self.world.store
        world.note("features", ", ".join(sorted(self.features)))
        self._offer(self.people, _FLEET)
        for feature in filter(self.features.__contains__, _COMMANDS):
            self._offer(self.people, _COMMANDS[feature])
        for name in COURSES:
            courses.create(store, name, now=world.now)
        if "pipelines" in self.features:
            self._put(COURSES, ASSIGNMENTS)
        if "models" in self.features:
            Serving(world, self.promises)
        self._build_fleet()
        if "classes" in self.features:
            self._add_classes()
        if "uploads" in self.features:
            self._open_course()
        self._stamp()
        for pace in Pace:
            world.after(self.random.uniform(0, 5), self._tick, pace)
        world.run_for(0.5)
        if "models" in self.features:
            self.people.add_version()
        if "canaries" in self.features:
            world.after(self.random.uniform(6, 20), self.people.try_canary)
        if "pipelines" in self.features:
            self.people.submit()
        if self.course:
            self.course.upload()
        elif "classes" in self.features:
            self.people.hand_in()

    def _offer(self, giver, commands):
        self._commands |= {getattr(giver, name): odds for name, odds in commands.items()}

    def _put(self, course_names, configs):
        for course_name, (name, config) in product(course_names, configs.items()):
            assignments.put(self.world.store, course_name, name, config, now=self.world.now)

    def _open_course(self):
        self.course = course.Course(self.world, self.promises, self.features)
        self.course.open()
        self._commands.pop(self.people.hand_in, None)
        self._offer(self.course, course.COMMANDS)
        if "lms" in self.features:
            hidden = ("after_due_date", "after_published")
            self.world.visibility = self.random.choice(("visible", "visible", "visible", *hidden))
            self.lms = Lms(self.world, self.course.ledger)
            self.lms.tie()

    def _add_classes(self):
        """Host `a` stays healthy."""
        self._put([classes.COURSE], classes.AUTOGRADED)
        kinds = self.random.sample([*classes.SICKNESSES, "gives zeros", None], 2)
        for name, sickness in zip("bc", kinds, strict=True):
            if sickness and name in self.machines:
                self.machines[name].sickness = self.promises.sick[name] = sickness

    def _build_fleet(self):
        memory_bytes = REPLICA_BYTES * (1 if self.cramped else 100)
        plain = ["bubblewrap", "files"]
        offers = [([*plain, "docker"], 2), ([*plain, "docker"], 1), (plain, 2)]
        size, further_host = self.random.choice((1, 2, 2, 3)), Host
        if "joining" in self.features:
            invitations = Invitations(self.world, self.promises)
            size, further_host = 3, partial(JoinedHost, invitations)
            self._offer(invitations, {"remove": 4})
        for name, offer in zip("abc"[:size], offers, strict=False):
            kind = Host if name == "a" else further_host
            self.machines[name] = kind(self.world, self.promises, name, *offer, memory_bytes)
        if "shortages" in self.features:
            shortages.Shortages(self.world, self.promises, self.machines)
            for name, host in self.machines.items():
                is_scant = self.random.random() < (0.15 if name == "a" else 0.5)
                is_needed = name == "a" and "classes" in self.features  # to show the sick ones up
                host.room = shortages.SCANT if is_scant and not is_needed else shortages.AMPLE
        if "broadway" in self.features:
            webs = [Shortcuts(self.world.store) for _ in range(self.random.randint(1, 2))]
            self.machines["g"] = Grader(self.world, self.promises, "g", webs)
        for machine in self.machines.values():
            machine.start()

    def _suffer(self):
        self.world.start_faults()
        for _ in range(self.random.randint(3, 9)):
            self.world.after(self.random.uniform(0, STORM_SECONDS), self._command)
        for _ in range(self.random.randint(0, 5)):
            self.world.after(self.random.uniform(0, STORM_SECONDS), self._mishap)
        for _ in range(self.random.randint(1, 2) if "clock steps" in self.features else 0):
            self.world.after(self.random.uniform(0, STORM_SECONDS), self._step_clock)
        self.world.run_for(STORM_SECONDS)

    def _step_clock(self):
        """A schedule would wait for as long as the step, and so gets only the short ones."""
        gap = self.random.choice(_CLOCK_STEPS[1:3] if "schedule" in self.features else _CLOCK_STEPS)
        self.world.note("clock stepped back" if gap < 0 else "clock stepped ahead", f"{gap} s")
        self.world.step_clock(timedelta(seconds=gap))

    def _settle(self):
        self.world.rates = {}
        self.world.note("calm")
        self._end_outage()
        self.lost_for_good = [name for name in [*self.machines][1:] if self.random.random() < 0.3]
        self._wait_until_settled()
        if "classes" in self.features:
            self._let_a_healthy_host_prove_itself()
            classes.check_scores(self)
        if self.lms:
            self._wait_until_settled(self.lms.unsettled)
        if self.course:
            self.course.ledger.check_grades()
        settling.check_webhooks(self)
        self.world.skip(timedelta(days=2))
        self.world.perform("last sweeps", lambda _: self._sweep_all(Pace.MINUTE))
        settling.check_files(self)

    def _wait_until_settled(self, also=tuple):
        def unsettled():
            yield from settling.unsettled(self)
            yield from also()

        for _ in range(SETTLE_SECONDS // 5):
            self._look_after_fleet()
            self.world.run_for(5.1)  # out of step with the sweeps, whose tickets cause calls
            if not any(unsettled()):
                return
        raise Broken(2, "; ".join(unsettled()))

    def _let_a_healthy_host_prove_itself(self):
        """Until one has, nothing can tell a sick host's zeros from a class's own."""
        for _ in range(3):
            for name in classes.unproven(self.world.store, "a"):
                self._wait_until_settled(self._awaited_retests)
                self.people.hand_in(name, [classes.FULL] * 4)
                self._wait_until_settled()

    def _awaited_retests(self):
        """Host errors can bar even a healthy host from an autograder, for a while."""
        if any(bar["why"] for bar in classes.standing(self.world.store.workers.docs["a"], "bars")):
            yield "the healthy host is still barred"

    def _look_after_fleet(self):
        """All that is left to people: starting what is down, and ending their own drains."""
        for name, machine in self.machines.items():
            if name not in self.lost_for_good:
                machine.start()
            if isinstance(machine, Host) and machine.problems:
                machine.set_disk_full(False)
            drain = self.world.store.workers.docs.get(name, {}).get("health", {}).get("drain")
            if drain and isinstance(machine, Grader):
                self.people.resume(name)

    # Web and control

    def _stamp(self):
        def stamp(_):
            self._note_time()
            now = self.world.read_clock()
            if self.world.api_up:  # still, since noting the time may have stalled
                liveness.stamp(self.world.store, now=now)

        if self.world.api_up:
            self.world.perform("stamp", stamp)
        self.world.after(SETTINGS.heartbeat_interval / 2, self._stamp)

    def _move_timers(self, move, store, step):
        operation = self.world.operation
        operation.is_moving_timers = True
        move(store, step)
        operation.is_moving_timers = False

    def _note_time(self):
        if "clock steps" in self.features:
            self.world.note_time()

    def _tick(self, pace):
        def sweep(_):
            self._note_time()
            self._sweep_all(pace)

        self.world.perform(f"{pace} sweeps", sweep)
        self.world.after(_SWEEP_SECONDS[pace], self._tick, pace)

    def _sweep_all(self, pace):
        world = self.world
        for sweep in self._sweeps[pace]:
            if messages := sweep(world.store, now=world.read_clock()):
                world.send(messages)

    def _deliver(self, message):
        world, store = self.world, self.world.store
        match message:
            case Tickets(pool, count):
                hosts = [m for m in self.machines.values() if getattr(m, "pool", None) == pool]
                for _ in range(count if hosts else 0):
                    host = self.random.choice(hosts)
                    host.later(0, host.take_ticket)
            case Nudge(worker):
                self._nudge(worker)
            case ModelStep(model, workers):
                for worker in workers:
                    self._nudge(worker)
                world.after(self.random.uniform(0, 5), self._finalize, model)
            case ModelArrival(version):
                world.perform(
                    "receive",
                    lambda _: world.send(transfers.receive(store, version, world.clock)),
                )
            case DeliveriesDue(hook):
                world.perform("post", lambda _: sending.send_due(store, hook, world.clock))
            case LmsTurn(tie):
                turn = partial(turns.take, store, tie, world.clock, lambda *_: self.lms)
                world.perform("LMS turn", lambda _: turn())
            case _:
                raise TypeError(f"nothing delivers {message}")

    def _nudge(self, worker):
        if isinstance(host := self.machines[worker], Host):
            host.later(0, host.nudge)

    def _finalize(self, model_id):
        world = self.world
        world.perform("finalize", lambda now: world.send(finalize(world.store, model_id, now=now)))

    def _receive_webhook(self, method, address, headers, body, **_):
        if self.world.strikes("webhook refused"):
            return http_calls.Answer(500, {}, b"")
        self.received.add(headers["webhook-id"])
        self.world.note("webhook delivered")
        return http_calls.Answer(204, {}, b"")

    # The storm

    def _command(self):
        (command,) = self.random.choices(list(self._commands), list(self._commands.values()))
        command()

    def _race(self, stalled):
        """Give an operation that has stalled a rival, beyond whatever happens to be due."""
        if self.random.random() < (0.04 if stalled.name.endswith(("sweeps", "stamp")) else 0.25):
            self.world.note("race")
            self.random.choice((self._command, self._command, self._mishap))()

    def _mishap(self):
        machine = self.random.choice(list(self.machines.values()))
        mishaps = ["worker killed", "worker killed", "worker paused", "API down"]
        mishaps += ["LMS down"] * 3 * bool(self.lms)
        if isinstance(machine, Host):
            mishaps += ["worker told to stop", "disk full"]
            mishaps += ["replica crashed"] * 2 * bool(machine.replicas)
        if not machine.up:
            return machine.start()
        self.world.note(mishap := self.random.choice(mishaps), machine.id)
        lasting = self.random.uniform(0, self.random.choice((3, 40)))
        match mishap:
            case "worker killed":
                machine.kill()
                self.world.after(lasting, machine.start)
            case "worker paused":
                machine.paused_until = self.world.seconds + lasting
            case "worker told to stop":
                machine.later(0, machine.terminate)
            case "disk full":
                machine.set_disk_full(True)
                self.world.after(lasting, machine.set_disk_full, False)
            case "replica crashed":
                machine.fail_replica(self.random.choice(list(machine.replicas)), "version")
            case "LMS down":
                self.lms.down_until = self.world.seconds + lasting
            case "API down" if self.world.api_up:
                self.world.api_up = False
                self.promises.outages.append([self.world.seconds, None])
                self.world.after(lasting, self._end_outage)
        return None

    def _end_outage(self):
        if not self.world.api_up:
            self.world.api_up = True
            self.promises.outages[-1][1] = self.world.seconds
