"""What an ONNX file says of itself. Import it late: `onnx` is slow to load."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError, Message

from callboard.common import limits

_LOCATION = "location"  # the key under which a tensor names its file


def outputs(graph: bytes) -> list[str]:
    return [output.name for output in _parsed(graph).graph.output]


def weight_files(graph: Path) -> list[str]:
    """As it names them, from its own folder."""
    if not _holds(graph, _LOCATION.encode()):  # parsing takes twice the file's size in memory
        return []
    locations = {
        entry.value
        for tensor in parts(_parsed(graph.read_bytes()), onnx.TensorProto)
        if tensor.data_location == onnx.TensorProto.EXTERNAL
        for entry in tensor.external_data
        if entry.key == _LOCATION
    }
    return sorted(locations)


def _holds(path: Path, word: bytes) -> bool:
    seen = b""
    with path.open("rb") as file:
        while chunk := file.read(limits.MIB):
            if word in (seen := seen[-len(word) :] + chunk):
                return True
    return False


def _parsed(graph: bytes) -> onnx.ModelProto:
    """Empty if it is corrupt, since the replica that loads it can better say what is wrong."""
    try:
        return onnx.ModelProto.FromString(graph)
    except DecodeError:
        return onnx.ModelProto()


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
