"""The kinds of fault, and a plan of them that follows from a seed."""

import random
from collections.abc import Callable
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import NamedTuple

from tests.chaos import littering, sickness
from tests.chaos.cluster import GRADERS, MONGODS, PODMANS, RECEIVER, WORKERS, both
from tests.support.students import GREEDY

# A worker is dead after 3 s of silence, and a stage may take 3 s: on both sides of each.
_HOLD_SECONDS = (0.3, 1, 2, 3.5, 5)
_AT_ONCE = (2, 3, 4, 5)
_PRIMARY = "primary"


class Kind(NamedTuple):
    targets: list[tuple[str, ...]]  # one of these is chosen
    # A context manager, given the cluster, the target's names and a `Random`.
    inject: Callable = lambda *_: nullcontext()
    errand: Callable | None = None  # for a new client; given the clients first, then the same
    needs_network: bool = False
    needs_machines: bool = False
    needs_podman: bool = False


class Fault(NamedTuple):
    kind: str
    target: tuple[str, ...]
    seed: float

    def __str__(self):
        is_named = self.kind.endswith(f"-{self.target[0]}")
        return self.kind if is_named else f"{self.kind} {'+'.join(self.target)}"

    @property
    def subject(self):
        """Faults of one subject would undo each other, so a burst has only one."""
        return "mongod" if self.target == (_PRIMARY,) else self.target[0].split("-")[0]

    def in_force(self, cluster):
        names = (cluster.primary(),) if self.target == (_PRIMARY,) else self.target
        return KINDS[self.kind].inject(cluster, names, random.Random(self.seed))

    def run_errand(self, clients, cluster):
        if errand := KINDS[self.kind].errand:
            errand(clients, cluster, self.target, random.Random(self.seed))


class Burst(NamedTuple):
    faults: list[Fault]
    seconds: float


@contextmanager
def _killed(cluster, names, _):
    cluster.kill(*names)
    yield
    for name in names:
        cluster.children[name].start()


@contextmanager
def _daemon_killed(cluster, names, _):
    """Its containers run on."""
    service = cluster.podmans[PODMANS[names[0]]]
    service.process.kill()
    yield
    service.start()


@contextmanager
def _frozen(cluster, names, _):
    for name in names:
        cluster.pause(name)
    yield
    for name in names:
        cluster.resume(name)


@contextmanager
def _cut_off(cluster, names, _):
    cluster.network.cut(*names)
    yield
    cluster.network.reconnect(*names)


@contextmanager
def _replies_dropped(cluster, names, _):
    cluster.network.drop_replies(*names)
    yield
    cluster.network.pass_replies(*names)


@contextmanager
def _once(act, cluster, _, rng):
    act(cluster, rng)
    yield


def _one_or_both(role):
    return [(name,) for name in both(role)] + [both(role)]


_A_WORKER = [(name,) for name in WORKERS]
_GRADERS = [*((name,) for name in GRADERS), tuple(GRADERS)]
_A_PODMAN = [(name,) for name in PODMANS]
_REDIS = [("redis",)]
_PROCESSES = {
    "worker": _A_WORKER,
    **{role: _one_or_both(role) for role in ("web", "control", "beat")},
    "mongod": [(_PRIMARY,)],
    "redis": _REDIS,
    "grader": _GRADERS,
    "receiver": [(RECEIVER,)],
}
KINDS = {
    **{f"kill-{what}": Kind(targets, _killed) for what, targets in _PROCESSES.items()},
    **{f"freeze-{what}": Kind(targets, _frozen) for what, targets in _PROCESSES.items()},
    "kill-replica-set": Kind([MONGODS], _killed),
    "step-down": Kind([(_PRIMARY,)], partial(_once, lambda cluster, _: cluster.step_down())),
    "flush": Kind(_REDIS, partial(_once, lambda cluster, _: cluster.redis.flushall())),
    "junk": Kind(_REDIS, partial(_once, littering.send_junk)),
    "forgeries": Kind(_REDIS, partial(_once, littering.send_forgeries)),
    "cut-off": Kind(_A_WORKER, _cut_off, needs_network=True),
    "drop-replies": Kind(_A_WORKER, _replies_dropped, needs_network=True),
    "cut-off-grader": Kind(_GRADERS, _cut_off, needs_network=True),
    "drop-grader-replies": Kind(_GRADERS, _replies_dropped, needs_network=True),
    "kill-podman": Kind(_A_PODMAN, _daemon_killed, needs_podman=True),
    "slow": Kind(_A_WORKER, sickness.slow, needs_machines=True),
    "short-of-disk": Kind(_A_WORKER, sickness.short_of_disk, needs_machines=True),
    "short-of-memory": Kind(_A_WORKER, sickness.short_of_memory, needs_machines=True),
    "damaged-cache": Kind(_A_WORKER, sickness.damaged_cache, needs_machines=True),
    "missing-tool": Kind(_A_WORKER, errand=sickness.missing_tool, needs_machines=True),
    **{f"greedy-{name}": Kind([(name,)], errand=sickness.greedy_student) for name in GREEDY},
}


def plan(seed, count, kinds):
    """Bursts of faults that are in force together. Every kind comes once before any twice."""
    rng = random.Random(seed)
    waiting = []
    while len(waiting) < count:
        for kind in rng.sample(kinds, len(kinds)):
            waiting.append(Fault(kind, rng.choice(KINDS[kind].targets), rng.random()))
    del waiting[count:]
    bursts = []
    while waiting:
        size, together = rng.choice(_AT_ONCE), {}
        for fault in list(waiting):
            if len(together) < size and fault.subject not in together:
                together[fault.subject] = fault
                waiting.remove(fault)
        bursts.append(Burst(list(together.values()), rng.choice(_HOLD_SECONDS)))
    return bursts
