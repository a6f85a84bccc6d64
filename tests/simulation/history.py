"""One history: a fleet, a minute of commands and faults, and then calm until all has settled."""

import random
import secrets
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from types import SimpleNamespace
from unittest.mock import patch

from callboard.access import courses
from callboard.common import http_calls
from callboard.common.messages import DeliveriesDue, ModelArrival, ModelStep, Nudge, Tickets
from callboard.compat.broadway.shortcuts import Shortcuts
from callboard.courses import assignments
from callboard.fleet import liveness
from callboard.models.registry import transfers, versions
from callboard.models.rollout.finalize import finalize
from callboard.settings.sweep_schedule import Pace
from callboard.upkeep.sweeps import SWEEPS
from callboard.webhooks import sending
from tests.simulation import classes, memory, settling
from tests.simulation.hosts import Grader, Host
from tests.simulation.people import ASSIGNMENTS, COURSES, REPLICA_BYTES, People
from tests.simulation.promises import Broken, Promises
from tests.simulation.world import SETTINGS, World

STORM_SECONDS = 60
SETTLE_SECONDS = 900
_SWEEP_SECONDS = {Pace.TICK: 5, Pace.INTERVAL: 10, Pace.MINUTE: 60}
_NOT_SIMULATED = ("callboard.status.", "callboard.access.")  # charts and sign-ins

# How often each command is given, relative to the others.
_GRADING = {"submit": 6, "regrade": 3, "cancel_job": 1, "cancel_run": 1}
_WEBHOOKS = {"add_webhook": 1.5, "remove_webhook": 0.3}
_MODELS = {
    "add_version": 3,
    "upload_in_chunks": 1,
    "deploy": 1.5,
    "scale": 1,
    "try_canary": 1,
    "call_model": 1,
    "roll_back": 1,
    "undeploy": 1,
    "remove_version": 0.7,
    "delete_model": 0.7,
}
_FLEET = {"drain": 1, "resume": 0.7}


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
        self.people = People(world, self.promises)
        self.machines = {}
        self.received = set()  # the ids of the deliveries that a receiver accepted
        self.cramped = self.random.random() < 0.15
        self.has_classes = False
        self._commands = {}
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
            (http_calls, "call", self._receive_webhook),
        ]
        with ExitStack() as stack:
            for stand_in in stand_ins:
                stack.enter_context(patch.object(*stand_in))
            yield

    def _begin(self):
        world, store = self.world, self.world.store
        for course in COURSES:
            courses.create(store, course, now=world.now)
            for name, config in (ASSIGNMENTS | classes.AUTOGRADED).items():
                assignments.put(store, course, name, config, now=world.now)
        grading, models = self.random.choice([(1, 0), (1, 0), (1, 0), (0, 1), (0, 1), (1, 1)])
        self._commands = _FLEET | (_MODELS if models else {}) | (_GRADING if grading else {})
        if grading and self.random.random() < 0.4:
            self._commands |= _WEBHOOKS
        self._build_fleet(with_grader=grading and self.random.random() < 0.5)
        if grading and self.random.random() < 0.4:
            self._add_classes()
        self._stamp()
        for pace in Pace:
            world.after(self.random.uniform(0, 5), self._tick, pace)
        world.run_for(0.5)
        if models:
            self.people.add_version()
        if grading:
            self.people.hand_in() if self.has_classes else self.people.submit()

    def _add_classes(self):
        """Host `a` stays healthy."""
        self.has_classes = True
        self._commands |= {"submit": 1, "hand_in": 8}
        kinds = self.random.sample([*classes.SICKNESSES, "gives zeros", None], 2)
        for name, sickness in zip("bc", kinds, strict=True):
            if sickness and name in self.machines:
                self.machines[name].sickness = self.promises.sick[name] = sickness

    def _build_fleet(self, with_grader):
        memory_bytes = REPLICA_BYTES * (1 if self.cramped else 100)
        plain = ["bubblewrap", "files"]
        offers = [([*plain, "docker"], 2), ([*plain, "docker"], 1), (plain, 2)]
        for name, offer in zip("abc"[: self.random.choice((1, 2, 2, 3))], offers, strict=False):
            self.machines[name] = Host(self.world, self.promises, name, *offer, memory_bytes)
        if with_grader:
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
        self.world.run_for(STORM_SECONDS)

    def _settle(self):
        self.world.rates = {}
        self.world.note("calm")
        self._end_outage()
        lost_for_good = [name for name in self.machines if self.random.random() < 0.3]
        self._wait_until_settled(lost_for_good)
        if self.has_classes:
            self._let_a_healthy_host_prove_itself(lost_for_good)
            classes.check_scores(self)
        settling.check_webhooks(self)
        self.world.now += timedelta(days=2)
        self._sweep(Pace.MINUTE)
        settling.check_files(self)

    def _wait_until_settled(self, lost_for_good):
        for _ in range(SETTLE_SECONDS // 5):
            self._look_after_fleet(lost_for_good)
            self.world.run_for(5.1)  # out of step with the sweeps, whose tickets cause calls
            if not any(settling.unsettled(self)):
                return
        raise Broken(2, "; ".join(settling.unsettled(self)))

    def _let_a_healthy_host_prove_itself(self, lost_for_good):
        """Until one has, nothing can tell a sick host's zeros from a class's own."""
        for _ in range(3):
            if not classes.has_proved_itself(self.world.store, "a"):
                for name in classes.AUTOGRADED:
                    self.people.hand_in(name, [classes.FULL] * 4)
                self._wait_until_settled(lost_for_good)

    def _look_after_fleet(self, lost_for_good):
        """All that is left to people: starting what is down, and ending their own drains."""
        for name, machine in self.machines.items():
            if name == "a" or name not in lost_for_good:
                machine.start()
            if isinstance(machine, Host) and machine.problems:
                machine.set_disk_full(False)
            drain = self.world.store.workers.docs.get(name, {}).get("health", {}).get("drain")
            if drain and isinstance(machine, Grader):
                self.people.resume(name)

    # Web and control

    def _stamp(self):
        if self.world.api_up:
            self.world.perform("stamp", lambda now: liveness.stamp(self.world.store, now=now))
        self.world.after(SETTINGS.heartbeat_interval / 2, self._stamp)

    def _tick(self, pace):
        self._sweep(pace)
        self.world.after(_SWEEP_SECONDS[pace], self._tick, pace)

    def _sweep(self, pace):
        world = self.world

        def sweep_all(_):
            for sweep in SWEEPS[pace]:
                if not sweep.__module__.startswith(_NOT_SIMULATED):
                    world.operation.now = world.now
                    world.send(sweep(world.store, now=world.now))

        world.perform(f"{pace} sweeps", sweep_all)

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
                    lambda _: world.send(transfers.receive(store, version, lambda: world.now)),
                )
            case DeliveriesDue(hook):
                world.perform("post", lambda _: sending.send_due(store, hook, lambda: world.now))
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
        (name,) = self.random.choices(list(self._commands), list(self._commands.values()))
        getattr(self.people, name)()

    def _race(self, stalled):
        """Give an operation that has stalled a rival, beyond whatever happens to be due."""
        if self.random.random() < (0.04 if stalled.name.endswith(("sweeps", "stamp")) else 0.25):
            self.world.note("race")
            self.random.choice((self._command, self._command, self._mishap))()

    def _mishap(self):
        machine = self.random.choice(list(self.machines.values()))
        mishaps = ["worker killed", "worker killed", "worker paused", "API down"]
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
            case "API down" if self.world.api_up:
                self.world.api_up = False
                self.promises.outages.append([self.world.now, None])
                self.world.after(lasting, self._end_outage)
        return None

    def _end_outage(self):
        if not self.world.api_up:
            self.world.api_up = True
            self.promises.outages[-1][1] = self.world.now
