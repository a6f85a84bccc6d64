"""What an ONNX file says of itself. Import it late: `onnx` is slow to load."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import onnx
from google.protobuf.message import DecodeError, Message


class Outline(NamedTuple):
    outputs: list[str]
    weight_files: list[str]  # named from the graph's own folder


def outline(graph: bytes) -> Outline:
    """Empty for a corrupt file, since the replica that loads it can better say what is wrong."""
    try:
        model = onnx.ModelProto.FromString(graph)
    except DecodeError:
        return Outline([], [])
    locations = {
        entry.value
        for tensor in parts(model, onnx.TensorProto)
        if tensor.data_location == onnx.TensorProto.EXTERNAL
        for entry in tensor.external_data
        if entry.key == "location"
    }
    return Outline([output.name for output in model.graph.output], sorted(locations))


def parts(message: Message, kind: type[Message]) -> Iterator[Any]:
    """Those of a kind, at any depth: in nodes' attributes, subgraphs and functions too."""
    if isinstance(message, kind):
        yield message
    if isinstance(message, onnx.TensorProto):  # listing its fields would copy its data
        return
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if isinstance(value, Message) else value:
                yield from parts(part, kind)
