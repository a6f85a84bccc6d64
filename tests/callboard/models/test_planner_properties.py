"""Random fleets, failures and commands. `MODEL_HISTORIES` sets how many seeds are tried."""

import os
import random
from collections import Counter

import pytest

from callboard.models.desired_state import RolloutPace, RolloutPhase
from tests.support.rollouts import REPLICA_BYTES, Rollout

SEEDS = range(int(os.environ.get("MODEL_HISTORIES", "300")))
WORKERS = "abcde"
PACES = [
    RolloutPace(),
    RolloutPace(),
    RolloutPace("1", "1"),
    RolloutPace(None, "1"),
    RolloutPace("25%", "25%"),
    RolloutPace("50%", "0"),
]


class CheckedRollout(Rollout):
    """Holds every step of the planner to its bounds."""

    def reconcile(self):
        model = self.model
        present = {r.id for r in model.replicas}
        was_ready = {r.id: r for r in model.ready_replicas}
        super().reconcile()
        if model.wanted is None:
            assert not model.live_replicas
            return
        placement = model.wanted.placement
        unavailable, surge = model.wanted.pace.bounds(model.target)

        for replica in (started := [r for r in model.replicas if r.id not in present]):
            host = self.hosts[replica.worker]
            assert host.status == "active"
            assert host.labels >= set(placement.labels)
            assert host.id in (placement.workers or WORKERS)
            here = sum(r.worker == host.id for r in model.replicas)
            assert here * REPLICA_BYTES <= host.memory_bytes
        if started:
            # A worker's second replica, where one on each is wanted, is on its way out too.
            staying = {
                r.id if placement.replicas else (r.worker, r.version)
                for r in model.replicas
                if not r.moving and self.hosts[r.worker].suits(placement)
            }
            assert len(staying) <= model.target + surge

        stopped = [r for r in model.replicas if r.id in was_ready and r.state == "STOPPING"]
        if any(self.hosts[r.worker].suits(placement) for r in stopped):
            assert len(model.ready_replicas) >= model.target - unavailable
        assert model.state != "DEPLOYING" or model.check_at > self.clock()


def random_fleet(chance, **options):
    rollout = CheckedRollout("")
    for worker in WORKERS[: chance.randint(1, len(WORKERS))]:
        rollout.join(worker, **options)
    return rollout


def random_count(chance):
    return chance.choice([None, None, 1, 2, 3, 5, 10, 15])


def disturb(rollout, chance):
    worker, replicas = chance.choice(WORKERS), rollout.model.replicas
    match chance.randrange(14):
        case 0:
            rollout.deploy(
                chance.randint(1, 3),
                random_count(chance),
                workers=chance.choice(["", "", "", "ab", "bcd"]),
                labels=chance.choice([[], [], [], ["gpu=true"]]),
                pace=chance.choice(PACES),
                rollback=chance.random() < 0.8,
            )
        case 1:
            labels = chance.choice([[], ["gpu=true"]])
            rollout.join(worker, room=chance.choice([0, 1, 3, 50]), labels=labels)
        case 2 if worker in rollout.hosts:
            rollout.lose(worker)
        case 3 if worker in rollout.hosts:
            rollout.set_status(worker, chance.choice(["active", "draining", "cooling"]))
        case 4 if replicas:
            rollout.fail(chance.choice(replicas), chance.choice(["version", "host"]))
        case 5:
            rollout.wait(chance.choice([1, 5, 400]))
        case 6 if chance.random() < 0.1:
            rollout.model.wanted = None
            rollout.reconcile()
        case _ if rollout.in_transition():
            rollout.finish(chance.choice(rollout.in_transition()))


def mend(rollout):
    for worker in WORKERS:
        host = rollout.hosts.get(worker)
        if host is None or host.memory_bytes < 50 * REPLICA_BYTES or not host.labels:
            rollout.join(worker, room=50, labels=["gpu=true"])
        rollout.set_status(worker, "active")
    rollout.settle()
    rollout.clock.advance(61)
    rollout.wait(0)
    rollout.settle()


def for_each_seed(history):
    for seed in SEEDS:
        try:
            history(random.Random(seed))
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise


def test_the_bounds_hold_through_any_faults_and_the_target_is_reached_once_they_stop():
    def history(chance):
        rollout = random_fleet(chance, room=20).deploy(1, random_count(chance))
        for _ in range(chance.randint(10, 120)):
            disturb(rollout, chance)
        mend(rollout)

        model, wanted = rollout.model, rollout.model.wanted
        if wanted is None:
            assert (model.state, model.replicas) == ("UNDEPLOYED", [])
        elif wanted.phase is RolloutPhase.HALTED:
            assert model.state == "DEPLOY_FAILED"
        else:
            workers = wanted.placement.workers or WORKERS
            target = wanted.placement.replicas or len(workers)
            assert (model.state, rollout.counts()) == (
                "DEPLOYED",
                {f"v{wanted.version} READY": target},
            )
            assert set(rollout.spread()) <= set(workers)
            if wanted.placement.replicas is None:
                assert rollout.spread() == "".join(workers)
            elif not model.failures:
                held = [Counter(rollout.spread())[worker] for worker in workers]
                assert max(held) - min(held) <= 1

    for_each_seed(history)


@pytest.mark.parametrize("broken", [False, True])
def test_an_update_never_has_more_than_its_batch_in_transition(broken):
    def history(chance):
        count, pace = random_count(chance), chance.choice(PACES)
        rollout = random_fleet(chance).deploy(1, count)
        rollout.settle()
        target = rollout.model.target
        unavailable, surge = pace.bounds(target)
        rollout.broken_versions = {2} if broken else set()

        rollout.deploy(2, count, pace=pace)
        while rollout.model.state == "DEPLOYING":
            assert len(rollout.in_transition()) <= unavailable + surge
            assert len(rollout.model.ready_replicas) >= target - unavailable
            assert len(rollout.model.replicas) <= target + surge
            rollout.finish(chance.choice(rollout.in_transition()))

        assert rollout.model.state == "DEPLOYED"
        assert rollout.counts() == {f"v{1 if broken else 2} READY": target}

    for_each_seed(history)
