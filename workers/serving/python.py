"""Python models: a folder whose `model.py` defines `class Model`, or one that MLflow saved."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from callboard.protocol.model_specs import ModelSpec
from workers.serving.model_code import MLFLOW, MODEL_PY, ModelCode
from workers.serving.model_process import ModelProcess
from workers.serving.runtime import Result, Runtime


class PythonModel(Runtime):
    def __init__(self, spec: ModelSpec, folder: Path, python: str | None = None) -> None:
        """`python` is that of the model's own environment, if it has one."""
        kind = MLFLOW if spec.get("mlflow") else MODEL_PY
        # A second process costs each request a round trip, so only those that need one get it.
        is_apart = python or _reuses_a_name(folder)
        self._model = ModelProcess(python, folder, kind) if is_apart else ModelCode(folder, kind)
        self.batches = self._model.takes_batches() and spec["max_batch"] > 1

    def from_json(self, payload: Any) -> Any:
        return payload

    def run(self, inputs: Sequence[Any]) -> list[Result]:
        return [Result(output) for output in self._model.predict(list(inputs))]

    def check_health(self) -> None:
        self._model.check_health()


def _reuses_a_name(folder: Path) -> bool:
    """Whether it has a module, such as `workers.py`, for which `import` would give it ours."""
    names = {file.stem for file in folder.glob("*.py")}
    names |= {file.parent.name for file in folder.glob("*/__init__.py")}
    return not (names - sys.stdlib_module_names - {"model"}).isdisjoint(sys.modules)
