"""Tensors for Python models, which take and give JSON and state no signature.

Each input is a key of the model's payload, and each key of its answer is an output.
"""

import json
import math
import operator
import struct
from itertools import accumulate, chain, islice
from typing import Any

from callboard.common import limits
from callboard.common.errors import Invalid, PredictionFailed, TooLarge
from callboard.common.text import listed, quoted
from callboard.protocol import prediction_wire as wire
from callboard.protocol import string_tensors

# A sole input of this name is the whole payload, and an answer that is no object is this output.
WHOLE_INPUT, WHOLE_OUTPUT = "input", "output"

_CODES = {
    "BOOL": "?",
    "UINT8": "B",
    "UINT16": "H",
    "UINT32": "I",
    "UINT64": "Q",
    "INT8": "b",
    "INT16": "h",
    "INT32": "i",
    "INT64": "q",
    "FP16": "e",
    "FP32": "f",
    "FP64": "d",
}
_NUMBERS = {int, float, type(None)}  # `None` is JSON's stand-in for NaN
_ELEMENTS: dict[str, set[type]] = {"BOOL": {bool}, "INT64": {int}, "FP64": _NUMBERS, "BYTES": {str}}


def to_payload(head: wire.TensorsHead, blob: bytes) -> bytes:
    # The lists count too: the shape [2**31, 0] has no element.
    size = sum(sum(accumulate(tensor["shape"], operator.mul)) for tensor in head["inputs"])
    if size > limits.PREDICT_JSON_ELEMENTS:
        limit = f"{limits.PREDICT_JSON_ELEMENTS:,}"
        raise TooLarge(f"the inputs have over {limit} elements and rows, a Python model's limit")
    payload, start = {}, 0
    for tensor in head["inputs"]:
        if tensor["name"] in payload:
            raise _refusal(tensor, "is given twice")
        end = start + tensor.get("size", 0)
        payload[tensor["name"]] = _nested(_elements(tensor, blob[start:end]), list(tensor["shape"]))
        start = end
    return wire.dumps(payload[WHOLE_INPUT] if list(payload) == [WHOLE_INPUT] else payload)


def from_answer(head: wire.TensorsHead, body: bytes) -> tuple[list[wire.Tensor], bytes]:
    """The outputs that the request asks for, and the bytes of the binary ones."""
    answer = json.loads(body)
    named = answer if isinstance(answer, dict) else {WHOLE_OUTPUT: answer}
    outputs, blobs = [], []
    for name, binary in (head["outputs"] or dict.fromkeys(named, head["binary"])).items():
        if name not in named:
            raise Invalid(f"the model gave no output {quoted(name)}, but {listed(named)}")
        shape, flat = _flattened(named[name])
        output = wire.Tensor(name=name, datatype=_datatype(name, flat), shape=shape)
        if binary:
            blobs.append(_packed(output["datatype"], flat))
            output["size"] = len(blobs[-1])
        else:
            output["data"] = flat
        outputs.append(output)
    return outputs, b"".join(blobs)


def _elements(tensor: wire.Tensor, data: bytes) -> list[Any]:
    datatype, count = tensor["datatype"], math.prod(tensor["shape"])
    if datatype != "BYTES" and datatype not in _CODES:
        raise _refusal(tensor, f"is {quoted(datatype)}; expected {listed([*_CODES, 'BYTES'])}")
    if "size" not in tensor:
        flat = _flattened(tensor["data"])[1]
        fitting = _ELEMENTS.get(datatype, {int} if "INT" in datatype else _NUMBERS)
        if not set(map(type, flat)) <= fitting:
            raise _refusal(tensor, f"must hold only {datatype} elements, in rows of one length")
    elif datatype == "BYTES":
        try:
            flat = list(islice(string_tensors.unpack(data), count + 1))
        except ValueError as error:
            raise _refusal(tensor, str(error)) from None
    elif len(data) == (size := count * struct.calcsize(f"<{_CODES[datatype]}")):
        flat = list(struct.unpack(f"<{count}{_CODES[datatype]}", data))
    else:
        raise _refusal(tensor, f"has {len(data)} bytes; expected {size}")
    if len(flat) != count:
        raise _refusal(tensor, f"does not have the {count} elements of its shape")
    return flat


def _nested(flat: list[Any], shape: list[int]) -> Any:
    for axis in reversed(range(len(shape))):
        size = shape[axis]
        flat = [flat[row * size : (row + 1) * size] for row in range(math.prod(shape[:axis]))]
    return flat[0]


def _flattened(value: Any) -> tuple[list[int], list[Any]]:
    """The shape and the elements. Where rows differ in length, those rows are the elements."""
    shape, flat = [], [value]
    while set(map(type, flat)) == {list} and len(set(map(len, flat))) == 1:
        shape.append(len(flat[0]))
        flat = list(chain.from_iterable(flat))
    return shape, flat


def _datatype(name: str, flat: list[Any]) -> str:
    types = set(map(type, flat)) or {float}
    datatype = next((it for it, fitting in _ELEMENTS.items() if types <= fitting), None)
    whole = [number for number in flat if type(number) is int] if int in types else []
    if datatype is None or (whole and not -(2**63) <= min(whole) <= max(whole) < 2**63):
        raise PredictionFailed(
            f"the model's output {quoted(name)} is no tensor: it must hold only 64-bit numbers, "
            "only strings or only booleans, in rows of one length"
        )
    return datatype


def _packed(datatype: str, flat: list[Any]) -> bytes:
    if datatype == "BYTES":
        return string_tensors.pack(flat)
    numbers = (math.nan if number is None else number for number in flat)
    return struct.pack(f"<{len(flat)}{_CODES[datatype]}", *numbers)


def _refusal(tensor: wire.Tensor, problem: str) -> Invalid:
    return Invalid(f"input {quoted(tensor['name'])} {problem}")
