"""Python models: a folder whose `model.py` defines `class Model`."""

import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from callboard.common.errors import Invalid, PredictionFailed
from callboard.formats.models.layout import PYTHON_FILE
from callboard.protocol.model_specs import ModelSpec
from workers.serving.runtime import Result, Runtime


class PythonModel(Runtime):
    def __init__(self, spec: ModelSpec, folder: Path) -> None:
        self._model = _model_class(folder)()
        self.batches = hasattr(self._model, "predict_batch") and spec["max_batch"] > 1

    def from_json(self, payload: Any) -> Any:
        return payload

    def run(self, inputs: Sequence[Any]) -> list[Result]:
        if len(inputs) == 1:
            return [Result(self._model.predict(inputs[0]))]
        outputs = list(self._model.predict_batch(list(inputs)))
        if len(outputs) != len(inputs):
            raise PredictionFailed(f"predict_batch gave {len(outputs)} outputs for {len(inputs)}")
        return [Result(output) for output in outputs]

    def check_health(self) -> None:
        if hasattr(self._model, "check_health"):
            verdict = self._model.check_health()
            if verdict is not None and not verdict:
                raise PredictionFailed(f"check_health returned {verdict!r}")


def _model_class(folder: Path) -> Any:
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True  # the folder is the cache's, and other replicas share it
    found = importlib.util.spec_from_file_location("model", folder / PYTHON_FILE)
    assert found is not None
    assert found.loader is not None
    module = sys.modules["model"] = importlib.util.module_from_spec(found)
    found.loader.exec_module(module)
    model_class = getattr(module, "Model", None)
    if not callable(getattr(model_class, "predict", None)):
        raise Invalid(f"{PYTHON_FILE} must define `class Model` with `predict(self, payload)`")
    return model_class
