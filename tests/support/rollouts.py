"""One model on a make-believe fleet, driven through the pure rules with no store."""

from collections import Counter
from dataclasses import replace

from callboard.common.ids import random_id
from callboard.models.desired_state import (
    DEFAULT_WATCH_SECONDS,
    DesiredState,
    Placement,
    RolloutPace,
)
from callboard.models.records import Model, ReplicaState, Version
from callboard.models.rollout import answers, deploys
from callboard.models.rollout.answers import Report, Run
from callboard.models.rollout.placement import Host
from callboard.models.rollout.reconcile import reconcile
from callboard.models.rollout.replica_sync import apply_report
from tests.support.doubles import FakeClock

REPLICA_BYTES = 100


class Rollout:
    def __init__(self, workers="abc"):
        self.clock = FakeClock()
        self.hosts = {}
        self.model = Model("id", "m", self.clock())
        self.model.versions = [
            Version(str(number), number, self.clock(), {"id": "f"}, memory_bytes=REPLICA_BYTES)
            for number in (1, 2, 3)
        ]
        self.broken_versions = set()
        self.broken_workers = set()
        for worker in workers:
            self.join(worker)

    def reconcile(self):
        reconcile(self.model, self.hosts, self.clock())

    def join(self, worker, room=1000, labels=(), gpus=0):
        memory, labels = room * REPLICA_BYTES, frozenset(labels)
        self.hosts[worker] = Host(worker, random_id(), "active", labels, memory, gpus=gpus)
        self.reconcile()

    def lose(self, worker):
        del self.hosts[worker]
        self.reconcile()

    def set_status(self, worker, status):
        self.hosts[worker] = replace(self.hosts[worker], status=status)
        self.reconcile()

    def wait(self, seconds):
        """Like the sweep, this looks only if the record says that something is due."""
        now = self.clock.advance(seconds)
        if (due := self.model.check_at) and due <= now:
            self.reconcile()

    def deploy(
        self,
        version,
        replicas=None,
        *,
        workers=(),
        labels=(),
        pace=None,
        rollback=True,
        canary=None,
        autoscaling=None,
    ):
        placement = Placement(replicas, [*workers], [*labels], autoscaling=autoscaling)
        wanted = DesiredState(version, placement, pace or RolloutPace(), rollback=rollback)
        watch = DEFAULT_WATCH_SECONDS
        deploys.begin_rollout(self.model, wanted, canary=canary, watch=watch, now=self.clock())
        self.reconcile()
        return self

    def promote(self):
        deploys.end_canary(self.model, self.clock())
        self.reconcile()
        return self

    def report(self, *runs, sender="web", **fields):
        """A web process reports. Each run is a replica, a verdict and how many had it."""
        counted = {Run(r.id, r.version, verdict, "it raised"): n for r, verdict, n in runs}
        answers.hear(self.model, Report(sender, Counter(counted), **fields), self.clock())
        self.reconcile()

    def ready(self, version):
        return [replica for replica in self.model.ready_replicas if replica.version == version]

    def finish(self, replica):
        """Its worker finishes starting or stopping it."""
        if replica.state is ReplicaState.STOPPING:
            self._report(replica, None)
        elif replica.version in self.broken_versions or replica.worker in self.broken_workers:
            self.fail(replica)
        else:
            self._report(replica, {"state": "ready"})

    def fail(self, replica, fault="version"):
        self._report(replica, {"state": "failed", "fault": fault, "reason": "it broke"})

    def _report(self, replica, report):
        apply_report(self.model, replica, report, self.clock())
        self.reconcile()

    def in_transition(self):
        return [r for r in self.model.replicas if r.state is not ReplicaState.READY]

    def settle(self):
        """Finish all that is under way. Gives the fewest that were ready meanwhile."""
        fewest = len(self.model.ready_replicas)
        for _ in range(1000):
            if not self.in_transition():
                return fewest
            self.finish(self.in_transition()[0])
            fewest = min(fewest, len(self.model.ready_replicas))
        raise AssertionError("the replicas never came to rest")

    def counts(self):
        """Such as `{"v1 READY": 8, "v2 STARTING": 2}`."""
        return dict(Counter(f"v{r.version} {r.state}" for r in self.model.replicas))

    def spread(self):
        return "".join(sorted(replica.worker for replica in self.model.ready_replicas))


def deployed(replicas=None, workers="abc"):
    rollout = Rollout(workers).deploy(1, replicas)
    rollout.settle()
    return rollout
