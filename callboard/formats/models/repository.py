"""A model's files where they are published: in a folder, or on the Hugging Face Hub."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any, Self

from callboard.common import limits
from callboard.common.errors import Invalid, TooLarge
from callboard.common.text import quoted
from callboard.formats.models.layout import MLFLOW_FILE, PYTHON_FILE

Files = dict[str, Path]  # by their names in a package


@dataclass(frozen=True)
class Repository:
    """Only the files that are needed are fetched: it often holds the same weights many times."""

    what: str  # names it in errors
    names: Collection[str]
    fetch: Callable[[str], Path]
    # Opens another repository of the same Hub, by its `OWNER/REPO`.
    neighbour: Callable[[str], "Repository"] | None = None

    @classmethod
    def of(cls, what: str, files: Mapping[str, Path]) -> Self:
        return cls(what, list(files), files.__getitem__)

    def inside(self, root: str) -> Self:
        names = [name.removeprefix(root) for name in self.names]
        return replace(self, names=names, fetch=lambda name: self.fetch(root + name))

    def without_code(self, *, but_for_conversion: bool = False) -> Self:
        """Never with a `model.py` or an `MLmodel`, which would make it a model of Python code."""
        code = MLFLOW_FILE, PYTHON_FILE if but_for_conversion else "*.py"
        names = [name for name in self.names if not any(map(PurePath(name).match, code))]
        return replace(self, names=names)

    def take(self, wanted: Collection[str]) -> Files:
        """Those of them that it has."""
        return {name: self.fetch(name) for name in wanted if name in self.names}

    def read_json(self, name: str) -> Any:
        """`None` for a file that is not there."""
        if name not in self.names:
            return None
        if (path := self.fetch(name)).stat().st_size > limits.MODEL_CONFIG_BYTES:
            limit = limits.spell_bytes(limits.MODEL_CONFIG_BYTES)
            raise TooLarge(f"{quoted(name)} in {self.what} is over the limit of {limit}")
        return parse_json(path.read_bytes(), name, self.what)


def parse_json(data: bytes, name: str, what: str) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"{quoted(name)} in {what} is not valid JSON: {error}") from None
