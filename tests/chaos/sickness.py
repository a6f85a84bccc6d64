"""Faults that leave a worker running, and may not even show as errors; and greedy students."""

import shutil
from contextlib import contextmanager, suppress

from callboard.common.ids import random_id
from callboard.common.limits import MIB
from tests.chaos.cluster import HEALTHY_CPUS

_CLASS_SIZE = 6  # one for each slot, so that the lacking worker gets some


@contextmanager
def slow(cluster, names, rng):
    machine = cluster.machines[names[0]]
    machine.limit_cpus(rng.choice([0.03, 0.1, 0.2]))
    yield
    machine.limit_cpus(HEALTHY_CPUS)


def short_of_disk(cluster, names, rng):
    """With none left, or enough to take jobs but not to finish all of them."""
    return cluster.machines[names[0]].leaving_disk(rng.choice([0, 5 * MIB]))


def short_of_memory(cluster, names, _):
    return cluster.machines[names[0]].leaving_memory(16 * MIB)


@contextmanager
def damaged_cache(cluster, names, rng):
    cache = cluster.machines[names[0]].folder / "cache"
    files = list(cache.glob("*/content/*"))
    damage = rng.choice([_empty, _garble, lambda file: file.unlink(), _remove_entry])
    for file in files:
        with suppress(OSError):  # the worker was quicker, or it is a folder
            damage(file)
    yield


def _empty(file):
    file.write_bytes(b"")


def _garble(file):
    file.write_bytes(file.read_bytes()[::-1])


def _remove_entry(file):
    shutil.rmtree(file.parent.parent)


def grade_without_a_tool(clients, fleet, lacking, *, with_solution):
    """A new assignment needs a program that one machine lacks, until that has been found out."""
    tool = f"tool-{random_id()}"
    for name, machine in fleet.machines.items():
        if name != lacking:
            machine.install(tool)
    clients.add_assignment(tool, tool=tool, with_solution=with_solution)
    for run in [clients.submit_work(tool, judged_at_once=False) for _ in range(_CLASS_SIZE)]:
        clients.follow(run)
    if lacking in clients.barred_from(tool):
        fleet.machines[lacking].install(tool)


def missing_tool(clients, cluster, names, rng):
    grade_without_a_tool(clients, cluster, names[0], with_solution=rng.random() < 1 / 3)


def greedy_student(clients, _, names, __):
    clients.follow(clients.submit_greed(names[0]))
