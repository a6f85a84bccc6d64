"""Replacing 10 replicas of a no-op model, two at a time, beside five cold starts of one."""

import itertools
import time
from collections.abc import Callable, Iterator

from benchmarks.harness import Figure, interleaved, timed
from callboard.client import Client
from callboard.local.system import throwaway

_MODEL = "class Model:\n    def predict(self, payload):\n        return payload\n"
_REPLICAS = 10
_BATCHES = 5
_POLL_SECONDS = 0.02


def measure() -> Iterator[Figure]:
    with throwaway() as system:
        client = system.client
        for worker in ("a", "b"):
            system.start_worker(worker, "--slots", 0)
        system.wait_for_workers("a", "b")
        (source := system.folder / "model.py").write_text(_MODEL)
        for name in ("one", "ten", "ten"):
            client.models.add(name, source)
        versions = itertools.cycle([1, 2])

        def cold_start() -> float:
            milliseconds = timed(_deployer(client, "one", 1, replicas=1))()
            client.models.undeploy("one")
            return milliseconds

        def update() -> float:
            return timed(_deployer(client, "ten", next(versions), _REPLICAS))()

        medians = interleaved({"cold": cold_start, "update": update}, repeats=5)
    name, baseline = f"a rolling update of {_REPLICAS} replicas", _BATCHES * medians["cold"]
    yield Figure(name, medians["update"], "ms", baseline, "five cold starts", at_most=2)


def _deployer(client: Client, name: str, version: int, replicas: int) -> Callable[[], None]:
    def deploy() -> None:
        model = client.models.deploy(name, version=version, replicas=replicas)
        while model["state"] == "DEPLOYING":  # its deadline bounds this
            time.sleep(_POLL_SECONDS)
            model = client.models.get(name)
        assert (model["state"], model["version"]) == ("DEPLOYED", version), model

    return deploy
