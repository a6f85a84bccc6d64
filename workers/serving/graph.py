"""Any ONNX graph, on named tensors."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from callboard.common.errors import Invalid, PredictionFailed
from callboard.protocol.model_specs import ModelSpec
from workers.serving import tensors
from workers.serving.runtime import Result, Runtime
from workers.serving.session import Session
from workers.serving.tensors import DTYPES, FREE, Signature, Tensors


class Graph(Runtime):
    def __init__(self, spec: ModelSpec, folder: Path, session: Session | None = None) -> None:
        self._session = session or Session(spec, folder)
        ports = self._session.inputs + self._session.outputs
        self.batches = spec["max_batch"] > 1 and all(port.shape[:1] == [FREE] for port in ports)
        self._warm_up()

    def _warm_up(self) -> None:
        blanks = {
            port.name: np.full(
                [1 if n == FREE else n for n in port.shape],
                "" if port.datatype == "BYTES" else 0,
                DTYPES[port.datatype],
            )
            for port in self._session.inputs
        }
        # A sound graph may well refuse made-up input, such as an image of one pixel.
        with suppress(Exception):
            self._run(blanks)

    def signature(self) -> Signature:
        return Signature(self._session.inputs, self._session.outputs)

    def from_json(self, payload: Any) -> Tensors:
        ports = self._session.inputs
        names = [port.name for port in ports]
        if isinstance(payload, dict) and list(payload) == ["inputs"] and "inputs" not in names:
            payload = payload["inputs"]
        if not isinstance(payload, dict):
            if len(ports) != 1:
                raise Invalid(f"the input must be an object with a tensor for each of {names}")
            payload = {names[0]: payload}
        tensors.check_inputs(payload, ports)
        feeds = {port.name: tensors.from_json(port, payload[port.name]) for port in ports}
        for port in ports:
            port.check_shape(feeds[port.name].shape)
        return feeds

    def run(self, inputs: Sequence[Tensors]) -> list[Result]:
        if len(inputs) == 1:
            return [Result(self._run(inputs[0]))]
        rows = [_rows(feeds) for feeds in inputs]
        joined = self._run({name: np.concatenate([f[name] for f in inputs]) for name in inputs[0]})
        if _rows(joined) != sum(rows):
            raise PredictionFailed("the graph does not give one row of output for each of input")
        ends = np.cumsum(rows)
        return [
            Result({name: output[end - count : end] for name, output in joined.items()})
            for count, end in zip(rows, ends, strict=True)
        ]

    def _run(self, feeds: Tensors) -> Tensors:
        names = self._session.output_names
        return dict(zip(names, self._session.run(feeds, names), strict=True))


def _rows(named: Tensors) -> int:
    (count,) = {len(tensor) for tensor in named.values()}
    return count
