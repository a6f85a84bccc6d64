"""Where a model's requests go, and whether anything will take them."""

import random
from collections.abc import Collection
from typing import NamedTuple

from callboard.common.errors import Invalid, NotFound, NotServing
from callboard.common.text import quoted
from callboard.models.records import Model, ModelState, Replica
from callboard.protocol import prediction_wire as wire
from callboard.protocol.model_specs import ModelSpec
from callboard.protocol.prediction_wire import Source


class Target(NamedTuple):
    """Who may take a request: any replica, any of one version, or one."""

    version: int | None = None
    replica: str | None = None


_ANY = Target()


class Route:
    """A model as web last read it."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.model_id, self.name = model.id, model.name
        self.versions = {version.number: version for version in model.versions}
        self.serving = frozenset(model.serving_versions)  # also those that are about to
        self.ready = tuple(replica.version for replica in model.ready_replicas)
        self.healthy = [replica for replica in model.ready_replicas if not replica.sick]
        self._healthy_versions = {replica.version for replica in self.healthy}
        self._sick_versions = {replica.version for replica in model.ready_replicas if replica.sick}
        wanted = model.wanted
        self._canary = wanted.canary if wanted else None
        self._extra = wanted.extra_version if wanted else None
        self._main = wanted.main_version if wanted and self._extra else None
        # Where requests should go is about to change.
        self.is_changing = bool(
            self._sick_versions or (self._canary and model.state is ModelState.DEPLOYING)
        )

    def serves(self, version: int | None) -> bool:
        return bool(self.serving) if version is None else version in self.serving

    def ready_count(self, version: int | None) -> int:
        return len(self.ready) if version is None else self.ready.count(version)

    def target(self, version: int | None) -> Target:
        """For a request that names this version, or none."""
        if version is None and self._extra:
            version = self._share_out()
        if not self._sick_versions:
            return _ANY if version is None else Target(version)
        # A sick replica would take from the shared queues, so the others are asked by name.
        fit = [replica for replica in self.healthy if version in (None, replica.version)]
        if fit and (version is None or version in self._sick_versions):
            return one_of(fit)
        return Target(version)

    def _share_out(self) -> int | None:
        is_canarys = self._canary and random.random() * 100 < self._canary.percent
        if self._extra in self._healthy_versions and (
            is_canarys or self._main not in self._healthy_versions
        ):
            return self._extra
        return self._main if self._main in self.serving else None

    def reaches(self, target: Target, *, insist: bool) -> bool:
        """Whether a request should go on waiting there. `insist` if no other version will do."""
        if target.replica:
            return any(replica.id == target.replica for replica in self.healthy)
        if target.version is None or insist or not self.healthy:
            return self.serves(target.version)
        return target.version in self._healthy_versions

    def queue(self, target: Target) -> str:
        if target.replica:
            return wire.own_queue_key(self.model_id, target.replica)
        return wire.queue_key(self.model_id, target.version)

    def could_be(self, source: Source) -> list[str]:
        """The replicas that may have given an answer. The last release's name only their worker."""
        if source.replica:
            return [source.replica]
        place = source.worker, source.version
        return [r.id for r in self.model.live_replicas if (r.worker, r.version) == place]

    def spec(self, version: int | None, runtimes: Collection[str]) -> ModelSpec:
        """Of the newest version that may answer. All that may must be of one of the runtimes."""
        answering = [version] if version else sorted(set(self.ready) or self.serving)
        specs = [self.versions[number].spec for number in answering]
        if not specs[-1]:
            raise NotServing(f"the files of model {quoted(self.name)} have not all arrived")
        for spec in filter(None, specs):
            if spec["runtime"] not in runtimes:
                raise Invalid(
                    f"model {quoted(self.name)} has the runtime '{spec['runtime']}'; "
                    "this call needs " + " or ".join(f"'{runtime}'" for runtime in runtimes)
                )
        return specs[-1]

    def refusal(self, version: int | None) -> NotFound | NotServing:
        """Why it does not serve."""
        model = f"model {quoted(self.name)}"
        if version is not None and version not in self.versions:
            return NotFound(f"{model} has no version {version}")
        if self.serving:
            return NotServing(f"version {version} of {model} is not deployed")
        return NotServing(f"{model} has no replica to answer; its state is {self.model.state}")


def one_of(replicas: list[Replica]) -> Target:
    replica = random.choice(replicas)
    return Target(replica.version, replica.id)
