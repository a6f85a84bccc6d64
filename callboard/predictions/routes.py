"""Where a model's requests go, and whether anything will take them."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from callboard.common.errors import Invalid, NotFound, NotServing
from callboard.common.text import quoted
from callboard.models.records import Model, Version
from callboard.protocol.model_specs import ModelSpec


@dataclass(frozen=True)
class Route:
    model_id: str
    name: str
    state: str
    versions: dict[int, Version]
    serving: frozenset[int]  # also those that are about to
    ready: tuple[int, ...]  # each ready replica's version

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls(
            model.id,
            model.name,
            model.state,
            {version.number: version for version in model.versions},
            frozenset(model.serving_versions),
            tuple(replica.version for replica in model.ready_replicas),
        )

    def serves(self, version: int | None) -> bool:
        return bool(self.serving) if version is None else version in self.serving

    def ready_count(self, version: int | None) -> int:
        return len(self.ready) if version is None else self.ready.count(version)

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
        return NotServing(f"{model} has no replica to answer; its state is {self.state}")
