"""Rounding a text model's matrices to 8 bits, and measuring what that changes.

Weights have a scale for each channel, and activations one for each token. onnxruntime's own
quantizer scales a whole batch at once, which makes a text's vector depend on its batch-mates.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper
from tokenizers import Tokenizer

from callboard.common import limits
from callboard.common.errors import Invalid
from callboard.formats.models import graphs, pooling, probes
from callboard.formats.models.layout import Runtime
from callboard.formats.models.pooling import Array
from callboard.formats.models.repository import Files
from callboard.protocol.model_specs import ModelSpec

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when onnxruntime is imported

import onnxruntime

# Processors without VNNI add two products in 16 bits, which larger weights can overflow.
_LARGEST_WEIGHT = 63
_LARGEST_ACTIVATION = 127
_TINY = np.float32(1e-20)  # so that a row of zeros has a scale
_CONTRIB = "com.microsoft"
_AXES_ARE_AN_INPUT_FROM_OPSET = 18
_LARGEST_IN_ONE_FILE = limits.GIB  # well under protobuf's limit
_PROBE_TOKENS = 256


def quantize(graph: Path, weights: Files, out: Path, what: str) -> None:
    """`weights` are the graph's external files, by the names that it has for them."""
    model = _loaded(graph, weights, what)
    if not _Rewriter(model).rewrite():
        raise Invalid(f"{what} has no 32-bit matrices to quantize")
    size = sum(path.stat().st_size for path in (graph, *weights.values()))
    is_large = size > _LARGEST_IN_ONE_FILE
    onnx.save(model, out, save_as_external_data=is_large, location=f"{out.name}_data")


def _loaded(graph: Path, weights: Files, what: str) -> onnx.ModelProto:
    """onnx's own loader of weights refuses links, which are what the Hub's cache holds."""
    try:
        model = onnx.load(graph, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise Invalid(f"the graph of {what} is corrupt: {error}") from None
    for tensor in graphs.parts(model, onnx.TensorProto):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            place = {entry.key: entry.value for entry in tensor.external_data}
            with weights[place["location"]].open("rb") as file:
                file.seek(int(place.get("offset", 0)))
                tensor.raw_data = file.read(int(place.get("length", -1)))
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
    return model


class _Rewriter:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        self._opset = max((it.version for it in model.opset_import if not it.domain), default=0)
        self._matrices = {
            tensor.name: tensor
            for tensor in model.graph.initializer
            if len(tensor.dims) == 2 and tensor.data_type == onnx.TensorProto.FLOAT
        }
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, Array] = {}
        self._activations: dict[str, tuple[str, str]] = {}

    def rewrite(self) -> bool:
        """Whether there was anything to do."""
        graph = self._model.graph
        for node in graph.node:
            if node.op_type == "MatMul" and node.input[1] in self._matrices:
                self._multiply(node.input[0], node.input[1], node.output[0])
            else:
                self._nodes.append(node)
        graph.ClearField("node")
        graph.node.extend(self._nodes)
        used = {name for node in graphs.parts(graph, onnx.NodeProto) for name in node.input}
        for listed in (graph.initializer, graph.input):
            for index in reversed(range(len(listed))):
                if listed[index].name in self._matrices and listed[index].name not in used:
                    del listed[index]
        graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in self._constants.items())
        if all(opset.domain != _CONTRIB for opset in self._model.opset_import):
            self._model.opset_import.append(helper.make_opsetid(_CONTRIB, 1))
        return bool(self._activations)

    def _multiply(self, rows: str, matrix: str, product: str) -> None:
        one, middle = self._constant("one", np.float32(1)), self._constant("middle", np.uint8(128))
        if rows not in self._activations:
            scales = self._scales_of(rows)
            scaled = self._node("Mul", rows, self._node("Reciprocal", scales))
            self._activations[rows] = self._node("QuantizeLinear", scaled, one, middle), scales
        rounded, scales = self._activations[rows]
        weights = numpy_helper.to_array(self._matrices[matrix])
        channels = np.abs(weights).max(axis=0) / np.float32(_LARGEST_WEIGHT) + _TINY
        unscaled = self._node(
            "MatMulIntegerToFloat",
            rounded,
            self._constant(matrix, np.round(weights / channels).astype(np.int8)),
            one,
            self._constant(f"{matrix}/scales", channels),
            middle,
            domain=_CONTRIB,
        )
        self._nodes.append(helper.make_node("Mul", [unscaled, scales], [product]))

    def _scales_of(self, rows: str) -> str:
        sizes = self._node("Abs", rows)
        if self._opset < _AXES_ARE_AN_INPUT_FROM_OPSET:
            largest = self._node("ReduceMax", sizes, axes=[-1])
        else:
            largest = self._node("ReduceMax", sizes, self._constant("last", np.array([-1])))
        step = self._constant("step", np.float32(1 / _LARGEST_ACTIVATION))
        return self._node("Add", self._node("Mul", largest, step), self._constant("tiny", _TINY))

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"int8/{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def _constant(self, name: str, value: Any) -> str:
        self._constants[name := f"int8/constant/{name}"] = np.asarray(value)
        return name


def agreement(original: Path, quantized: Path, tokenizer: Path, spec: ModelSpec) -> str:
    """In words, by the measure that matters for this kind of model."""
    try:
        before, after = (list(_outputs(graph, tokenizer, spec)) for graph in (original, quantized))
    except Exception as error:  # neither library's errors share a base class
        raise Invalid(f"the model can't be run to compare int8 with fp32: {error}") from None
    sample = f"on {len(before)} sample texts"
    old, new = np.concatenate(before), np.concatenate(after)
    if spec["runtime"] == Runtime.EMBEDDING:
        cosines = (pooling.normalized(old) * pooling.normalized(new)).sum(axis=1)
        return f"cosine with fp32 {cosines.mean():.4f}, at least {cosines.min():.4f}, {sample}"
    if spec["runtime"] == Runtime.CROSS_ENCODER:
        correlation = np.corrcoef(old.ravel(), new.ravel())[0, 1]
        furthest = np.abs(old - new).max()
        return f"correlation with fp32 {correlation:.4f}, scores within {furthest:.2g}, {sample}"
    return f"{np.mean(old.argmax(axis=1) == new.argmax(axis=1)):.1%} of labels as in fp32, {sample}"


def _outputs(graph: Path, tokenizer_file: Path, spec: ModelSpec) -> Iterator[Array]:
    """For each text, a row: its vector or its logits. A token classifier gives one a token."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    tokenizer = Tokenizer.from_str(tokenizer_file.read_text("utf-8-sig"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(min(spec["max_length"] or _PROBE_TOKENS, _PROBE_TOKENS))
    names, mode = [output.name for output in session.get_outputs()], spec.get("pooling")
    wanted = pooling.output_to_pool(names, mode) if mode else names[0]
    for index, text in enumerate(probes.SENTENCES + probes.PARAGRAPHS):
        is_pair = spec["runtime"] == Runtime.CROSS_ENCODER
        query = probes.SENTENCES[max(0, index - 1) % len(probes.SENTENCES)]
        encoding = tokenizer.encode(query, text) if is_pair else tokenizer.encode(text)
        feeds = {
            "input_ids": encoding.ids,
            "attention_mask": encoding.attention_mask,
            "token_type_ids": encoding.type_ids,
            "position_ids": range(len(encoding)),
        }
        taken = {
            port.name: np.array([feeds[port.name]], port.type.removeprefix("tensor(")[:-1])
            for port in session.get_inputs()
        }
        (output,) = session.run([wanted], taken)
        if mode and mode != "none" and output.ndim == 3:
            output = pooling.pool(mode, output, np.array([encoding.attention_mask]))
        yield output.reshape(-1, output.shape[-1])
