"""Random fleets, failures and commands. `MODEL_HISTORIES` sets how many seeds are tried."""

import math
import os
import random
from collections import Counter

import pytest

from callboard.models.desired_state import Autoscaling, RolloutPace, RolloutPhase
from callboard.models.rollout.answers import Verdict
from callboard.models.rollout.placement import in_force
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
        for host in self.hosts.values():
            here = [model.version(r.version) for r in model.replicas if r.worker == host.id]
            assert sum(version.gpus for version in here) <= host.gpus
        if model.wanted is None:
            assert not model.live_replicas
            return
        placement = in_force(model, model.wanted, self.hosts)
        unavailable, surge = model.wanted.pace.bounds(model.target)
        extra = model.wanted.extra_version
        extras = [r for r in model.live_replicas if r.version == extra]
        placed = [r for r in extras if self.hosts[r.worker].suits(placement)]
        assert len(placed) <= model.wanted.extra_count(model.target)
        if rule := placement.autoscaling:
            assert rule.min_replicas <= model.target <= rule.max_replicas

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
                if not r.moving and self.hosts[r.worker].suits(placement) and r.version != extra
            }
            assert len(staying) <= model.target + surge or {r.version for r in started} == {extra}

        stopped = [r for r in model.replicas if r.id in was_ready and r.state == "STOPPING"]
        stopped = [r for r in stopped if r.version != extra]
        is_halted = model.wanted.phase is RolloutPhase.HALTED  # it restarts one sick one at a time
        if any(self.hosts[r.worker].suits(placement) for r in stopped) and not is_halted:
            assert len(model.ready_replicas) >= model.target - unavailable
        for replica in stopped:  # a drain alone takes no model down
            if self.hosts[replica.worker].status == "draining" and not replica.sick:
                assert model.ready_replicas or not model.target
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
    match chance.randrange(20):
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
            room, gpus = chance.choice([0, 1, 3, 50]), chance.choice([0, 1, 2, 4, 100])
            rollout.join(worker, room=room, labels=labels, gpus=gpus)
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
        case 7 if (
            wanted := rollout.model.wanted
        ) and wanted.main_version == rollout.model.last_deployed:
            other = chance.choice([n for n in (1, 2, 3) if n != wanted.main_version])
            rollout.deploy(other, random_count(chance), canary=chance.choice([1, 10, 60]))
        case 8 if rollout.model.wanted and rollout.model.wanted.canary:
            rollout.promote()
        case 9 if chance.random() < 0.3:
            rule = Autoscaling(chance.choice([2, 4, 10]), chance.choice([0, 0, 1, 2]))
            rollout.deploy(chance.randint(1, 3), autoscaling=rule, pace=chance.choice(PACES))
        case 10 | 11:
            ready = rollout.model.ready_replicas
            some = chance.sample(ready, min(len(ready), 2))
            rollout.report(
                *((r, chance.choice(list(Verdict)), chance.choice([1, 6])) for r in some),
                sender=chance.choice("xy"),
                requests=chance.choice([1, 3, 30]),
                awaits_fallback=chance.random() < 0.3,
            )
        case _ if rollout.in_transition():
            rollout.finish(chance.choice(rollout.in_transition()))


def mend(rollout):
    for worker in WORKERS:
        host = rollout.hosts.get(worker)
        is_roomy = host and host.memory_bytes >= 50 * REPLICA_BYTES and host.gpus >= 100
        if not (is_roomy and host.labels):
            rollout.join(worker, room=50, labels=["gpu=true"], gpus=100)
        rollout.set_status(worker, "active")
    rollout.settle()
    for _ in range(4):  # back-offs end, then the watch, and autoscaling comes down
        rollout.wait(200)
        rollout.settle()


def for_each_seed(history):
    for seed in SEEDS:
        try:
            history(random.Random(seed))
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise


@pytest.mark.parametrize("gpus", [[0], [0, 1, 1, 2]], ids=["no GPUs", "GPUs"])
def test_the_bounds_hold_through_any_faults_and_the_target_is_reached_once_they_stop(gpus):
    def history(chance):
        rollout = random_fleet(chance, room=20, gpus=chance.choice([1, 4, 100]))
        for version in rollout.model.versions:
            version.gpus = chance.choice(gpus)
        rollout.deploy(1, random_count(chance))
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
            rule = wanted.placement.autoscaling
            target = rule.min_replicas if rule else wanted.placement.replicas or len(workers)
            counts = Counter({f"v{wanted.main_version} READY": target})
            if wanted.canary:
                counts[f"v{wanted.version} READY"] = math.ceil(target * wanted.canary.percent / 100)
            assert (model.state, rollout.counts()) == ("DEPLOYED", +counts)
            assert not any(replica.sick for replica in model.replicas)
            if wanted.canary:
                return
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


def test_autoscaling_meets_any_load_at_once_and_comes_down_only_after_its_delay():
    def history(chance):
        rule = Autoscaling(chance.choice([1, 4, 10]), chance.choice([0, 1]), 2, 10)
        rollout = random_fleet(chance).deploy(1, autoscaling=rule)
        rollout.settle()
        called_for = [1]  # in each second
        for _ in range(4):
            level = chance.choice([0, 0, 2, 5, 40])
            for _ in range(chance.randint(1, 15)):
                rollout.clock.advance(1)
                if requests := chance.randint(level // 2, level):
                    rollout.report(requests=requests)
                rollout.wait(0)
                rollout.settle()
                called_for.append(rule.within_bounds(math.ceil(requests / 2)))
                assert rollout.model.state == "DEPLOYED"
                assert len(rollout.model.ready_replicas) == max(called_for[-10:])

    for_each_seed(history)
