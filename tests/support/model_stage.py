"""The routes and rules of models on a fake clock. Tests play the workers' part in heartbeats."""

from callboard.common import limits
from callboard.formats.models.layout import Runtime
from callboard.models import catalog
from callboard.protocol import model_abilities
from tests.support.deploying import zipped
from tests.support.grading import Board

MODEL = "/api/v2/models/m"
ABILITIES = ["bubblewrap", *model_abilities.stated(Runtime)]


class Stage(Board):
    def __init__(self, store, clock, operator, cluster):
        super().__init__(store, clock)
        self.operator, self.cluster = operator, cluster
        for worker in "ab":
            self.join(worker, memory_bytes=limits.GIB, abilities=ABILITIES)

    def add(self, name="m", **options):
        return self.operator.post(
            f"/api/v2/models/{name}/versions", data=zipped(), query_string=options
        )

    def do(self, action, **body):
        return self.operator.post(f"{MODEL}/{action}", json=body)

    def show(self):
        return self.operator.get(MODEL).json

    def beat(self, worker, replicas=(), **holding):
        body = {"incarnation": self.worker(worker)["incarnation"], "replicas": replicas, **holding}
        return self.cluster.post(f"/api/v2/workers/{worker}/heartbeat", json=body).json

    def load(self, worker, state="ready", **report):
        """Report every replica that the record has on `worker`, but for those it should stop."""
        mine = [
            {"id": replica.id, "state": state, **report}
            for model in catalog.matching(self.store, {})
            for replica in model.live_replicas
            if replica.worker == worker
        ]
        return self.beat(worker, mine)

    def settle(self):
        for _ in range(10):
            for worker in "ab":
                self.load(worker)

    def deployed(self, **body):
        self.add()
        self.do("deploy", **body)
        self.settle()
        assert self.show()["state"] == "DEPLOYED"
