"""An action may name what its caller saw, so that it never does what nobody agreed to."""

from dataclasses import dataclass

from callboard.common.errors import Conflict
from callboard.common.text import quoted
from callboard.models.records import Model


@dataclass(frozen=True)
class Confirmed:
    generation: int | None = None  # the model's, when the caller looked
    version: int | None = None  # the one that is to serve afterwards

    def is_done(self, model: Model) -> bool:
        """Whether that version is already the only one wanted, as after a repeat."""
        wanted = model.wanted
        return wanted is not None and wanted.version == self.version and not wanted.canary

    def check(self, model: Model, action: str, version: int | None = None) -> None:
        """`version` is the one that `action` would deploy now."""
        name = quoted(model.name)
        if self.version not in (None, version):
            raise Conflict(
                f"a {action} of model {name} would now deploy version {version}, "
                f"not {self.version}, so nothing was done"
            )
        if self.generation not in (None, model.generation):
            raise Conflict(
                f"model {name} has been changed since the {action} was confirmed (generation "
                f"{self.generation}, now {model.generation}), so nothing was done"
            )


UNCONFIRMED = Confirmed()
