"""Where a model's requests go, and whether anything will take them."""

from dataclasses import dataclass
from typing import Self

from callboard.errors import NotFound, NotServing
from callboard.models.records import Model, ReplicaState
from callboard.text import quoted


@dataclass(frozen=True)
class Route:
    model_id: str
    name: str
    state: str
    runtimes: dict[int, str | None]  # of every version; `None` while its files are to come
    serving: frozenset[int]  # also those that are about to
    ready: tuple[int, ...]  # each ready replica's version

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls(
            model.id,
            model.name,
            model.state,
            {version.number: version.spec.get("runtime") for version in model.versions},
            frozenset(model.serving_versions),
            tuple(r.version for r in model.replicas if r.state is ReplicaState.READY),
        )

    def serves(self, version: int | None) -> bool:
        return bool(self.serving) if version is None else version in self.serving

    def ready_count(self, version: int | None) -> int:
        return len(self.ready) if version is None else self.ready.count(version)

    def refusal(self, version: int | None) -> NotFound | NotServing:
        """Why it does not serve."""
        model = f"model {quoted(self.name)}"
        if version is not None and version not in self.runtimes:
            return NotFound(f"{model} has no version {version}")
        if self.serving:
            return NotServing(f"version {version} of {model} is not deployed")
        return NotServing(f"{model} has no replica to answer; its state is {self.state}")
