"""An ONNX graph, loaded in onnxruntime."""

import os
from pathlib import Path
from typing import Any

from callboard.common.errors import Invalid
from callboard.common.text import quoted
from callboard.protocol.model_specs import ModelSpec
from workers.serving.tensors import DTYPES, FREE, Port, Tensors

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when onnxruntime is imported

import onnxruntime

_DATATYPES = {
    **{f"tensor({name.lower()})": name for name in DTYPES if "INT" in name or name == "BOOL"},
    "tensor(float16)": "FP16",
    "tensor(float)": "FP32",
    "tensor(double)": "FP64",
    "tensor(string)": "BYTES",
}
_CUDA = "CUDAExecutionProvider"
_FATAL_ONLY = 4  # a bad input's error goes to its caller, not to the worker's log


class Session:
    def __init__(self, spec: ModelSpec, folder: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = spec["threads"]
        options.inter_op_num_threads = 1
        options.log_severity_level = _FATAL_ONLY
        providers = _on_cuda() if spec.get("gpus") else _without_a_gpu()
        try:
            self._session = onnxruntime.InferenceSession(
                folder / spec["file"], options, providers, enable_fallback=False
            )
        except Exception as error:  # onnxruntime's errors share no base class
            cause = str(error).replace(f"{folder}/", "")
            raise Invalid(f"{quoted(spec['file'])} is corrupt or unsupported: {cause}") from None
        if spec.get("gpus") and _CUDA not in self._session.get_providers():  # it only warns
            raise Invalid(
                "onnxruntime could not start CUDA, and the version asks for a GPU; "
                "the replica's log says which library or driver is missing"
            )
        for given in self._session.get_inputs():
            if given.type not in _DATATYPES:
                raise Invalid(f"the graph's input {quoted(given.name)} has the type {given.type}")
        self.inputs = _ports(self._session.get_inputs())
        self.outputs = _ports(self._session.get_outputs())
        self.output_names: list[str] = [output.name for output in self._session.get_outputs()]

    def run(self, feeds: Tensors, names: list[str]) -> list[Any]:
        """Arrays, but for outputs such as scikit-learn's lists of maps, which have no port."""
        outputs: list[Any] = self._session.run(names, feeds)
        return outputs


def _on_cuda() -> list[Any]:
    if _CUDA not in onnxruntime.get_available_providers():
        raise Invalid("the version asks for a GPU, and this worker's onnxruntime has no CUDA")
    onnxruntime.preload_dlls()  # CUDA and cuDNN, where pip installed them
    # TF32 would round each product to 10 bits, and change the answers.
    return [(_CUDA, {"use_tf32": 0}), "CPUExecutionProvider"]


def _without_a_gpu() -> list[Any]:
    """Azure's provider would call out to a remote service."""
    unwanted = ("Azure", "CUDA", "Tensorrt", "NvTensorRT")
    return [it for it in onnxruntime.get_available_providers() if not it.startswith(unwanted)]


def _ports(arguments: list[Any]) -> list[Port]:
    return [
        Port(it.name, _DATATYPES[it.type], [n if isinstance(n, int) else FREE for n in it.shape])
        for it in arguments
        if it.type in _DATATYPES
    ]
