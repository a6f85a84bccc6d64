"""Loads and calls a Python model's own code.

A replica imports this, or runs it as a script in the model's own Python. So it imports nothing of
Callboard's, and works on Python 3.9. The script is given `READ_FD WRITE_FD KIND`. It answers each
line `[METHOD, ARGUMENTS]` with a line `{"value": ...}` or `{"error": ...}`, and its load likewise.
"""

from __future__ import annotations

import asyncio
import dataclasses
import datetime
import enum
import faulthandler
import importlib.util
import inspect
import json
import os
import sys
import traceback
import uuid
import weakref
from pathlib import Path
from typing import Any

MLFLOW, MODEL_PY = "mlflow", "model.py"


class Unfit(Exception):
    """The model broke one of the rules for models. The message is whole without a type."""


class ModelCode:
    """Its methods may be `async`. They all run on one event loop, which lasts as it does."""

    def __init__(self, folder: Path, kind: str) -> None:
        sys.path.insert(0, str(folder))
        sys.dont_write_bytecode = True  # the folder is the cache's, and other replicas share it
        self._loop: asyncio.AbstractEventLoop | None = None
        self._model: Any = _Pyfunc(folder) if kind == MLFLOW else _model_class(folder)()

    def takes_batches(self) -> bool:
        return hasattr(self._model, "predict_batch")

    def predict(self, payloads: list[Any]) -> list[Any]:
        if len(payloads) == 1:
            return [self._awaited(self._model.predict(payloads[0]))]
        outputs = list(self._awaited(self._model.predict_batch(payloads)))
        if len(outputs) != len(payloads):
            raise Unfit(f"predict_batch gave {len(outputs)} outputs for {len(payloads)}")
        return outputs

    def check_health(self) -> None:
        if hasattr(self._model, "check_health"):
            verdict = self._awaited(self._model.check_health())
            if verdict is not None and not verdict:
                raise Unfit(f"check_health returned {verdict!r}")

    def _awaited(self, result: Any) -> Any:
        if not inspect.iscoroutine(result):
            return result
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            weakref.finalize(self, self._loop.close)
        return self._loop.run_until_complete(result)


def _model_class(folder: Path) -> Any:
    found = importlib.util.spec_from_file_location("model", folder / MODEL_PY)
    assert found is not None
    assert found.loader is not None
    module = sys.modules["model"] = importlib.util.module_from_spec(found)
    found.loader.exec_module(module)
    model_class = getattr(module, "Model", None)
    if not callable(getattr(model_class, "predict", None)):
        raise Unfit(f"{MODEL_PY} must define `class Model` with `predict(self, payload)`")
    return model_class


class _Pyfunc:
    """Takes and gives what MLflow's own server does, through the same function."""

    def __init__(self, folder: Path) -> None:
        self._invocations = importlib.import_module("mlflow.pyfunc.scoring_server").invocations
        self._model = importlib.import_module("mlflow.pyfunc").load_model(str(folder))
        self._schema = self._model.metadata.get_input_schema()

    def predict(self, payload: Any) -> Any:
        body = json.dumps(payload if isinstance(payload, dict) else {"inputs": payload})
        reply = self._invocations(body, "application/json", self._model, self._schema)
        return json.loads(reply.response)


def describe(error: BaseException) -> str:
    """`KeyError: 'text' (model.py, line 7)`. A replica runs in its model's folder."""
    if isinstance(error, Unfit):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ") + place_of(error)


def print_from_own_code(error: BaseException) -> None:
    """The traceback, without the frames that led to the model's code, if it got that far."""
    start = error.__traceback__
    while start and not _is_own(start.tb_frame.f_code.co_filename):
        start = start.tb_next
    traceback.print_exception(type(error), error, start or error.__traceback__)


def _is_own(file: str) -> bool:
    return Path(file).is_relative_to(Path.cwd())


def place_of(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [(Path(it.filename).name, it.lineno) for it in frames if _is_own(it.filename)]
    return " ({}, line {})".format(*own[-1]) if own else ""


def _as_json(value: Any) -> Any:
    """The types that a model in the replica's own process can return too."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, (uuid.UUID, enum.Enum)):
        return value.value if isinstance(value, enum.Enum) else str(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    name = type(value).__name__
    raise Unfit(f"the model's output can't be sent: a value of the type {name} is not JSON")


def _main(reading: int, writing: int, kind: str) -> None:
    def answer(work: Any, *arguments: Any) -> None:
        try:
            line = json.dumps({"value": work(*arguments)}, default=_as_json)
        except Exception as error:
            print_from_own_code(error)
            line = json.dumps({"error": describe(error)})
        replies.write(line + "\n")
        replies.flush()

    loaded: list[ModelCode] = []
    for pipe in (reading, writing):
        os.set_inheritable(pipe, False)
    with os.fdopen(reading) as calls, os.fdopen(writing, "w") as replies:
        answer(lambda: loaded.append(ModelCode(Path.cwd(), kind)))
        for call in calls:
            method, arguments = json.loads(call)
            answer(getattr(loaded[0], method), *arguments)


if __name__ == "__main__":
    faulthandler.enable()
    _own_folder = Path(__file__).resolve().parent
    sys.path[:] = [place for place in sys.path if Path(place).resolve() != _own_folder]
    _main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
