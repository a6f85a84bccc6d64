"""Named tensors: checking them against a model's signature, and their JSON and binary forms."""

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from callboard.common.errors import Invalid
from callboard.common.text import quoted, storable
from callboard.protocol import prediction_wire as wire
from callboard.protocol import string_tensors

Array: TypeAlias = NDArray[Any]
Tensors: TypeAlias = dict[str, Array]

FREE = -1
DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(bool),
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    "BYTES": np.dtype(object),
}
_JSON_TYPES: dict[str, set[type]] = {
    "b": {bool},
    "u": {int},
    "i": {int},
    "f": {int, float},
    "O": {str},
}


class Port(NamedTuple):
    """An input or output. An empty `shape` is a scalar's, or one that the graph leaves open."""

    name: str
    datatype: str
    shape: list[int]

    def check_shape(self, shape: Collection[int]) -> None:
        fits = len(shape) == len(self.shape) and all(
            wanted in (FREE, given) for wanted, given in zip(self.shape, shape, strict=True)
        )
        if self.shape and not fits:
            raise self.refusal(f"has the shape {list(shape)}; expected {self.shape}")

    def refusal(self, problem: str) -> Invalid:
        return Invalid(f"input {quoted(self.name)} {problem}")


class Signature(NamedTuple):
    inputs: list[Port]
    outputs: list[Port]

    def describe(self) -> object:
        return {side: [p._asdict() for p in ports] for side, ports in self._asdict().items()}


def check_names(what: str, names: Collection[str], ports: list[Port]) -> None:
    known = [port.name for port in ports]
    if unknown := [name for name in names if name not in known]:
        raise Invalid(f"the model has no {what} {quoted(unknown[0])}; expected {known}")


def check_inputs(names: Collection[str], ports: list[Port]) -> None:
    check_names("input", names, ports)
    if missing := [port for port in ports if port.name not in names]:
        raise missing[0].refusal(f"is missing; expected {[port.name for port in ports]}")
    if len(names) > len(ports):
        raise Invalid(f"an input is given twice; expected {[port.name for port in ports]}")


def from_json(port: Port, data: Any) -> Array:
    """Nested lists as an array. No element is rounded, wrapped round or read from a string."""
    dtype = DTYPES[port.datatype]
    elements = np.array(data, dtype=object)
    flat = elements.reshape(-1).tolist()
    if dtype.kind in "iu":
        flat = [int(x) if isinstance(x, float) and x.is_integer() else x for x in flat]
    if strays := set(map(type, flat)) - _JSON_TYPES[dtype.kind]:
        if list in strays:
            raise port.refusal(f"has rows of different lengths; expected the shape {port.shape}")
        stray = wire.dumps(next(x for x in flat if type(x) in strays)).decode()
        raise port.refusal(f"holds {stray[:40]}; expected {port.datatype} elements")
    try:
        with np.errstate(over="raise"):
            array = np.array(list(map(storable, flat)) if dtype.kind == "O" else flat, dtype)
    except (OverflowError, FloatingPointError):
        raise port.refusal(f"holds a number outside the range of {port.datatype}") from None
    return array.reshape(elements.shape)


def decode(head: wire.TensorsHead, blob: bytes, signature: Signature) -> Tensors:
    """The request's inputs, checked against the signature."""
    check_inputs([given["name"] for given in head["inputs"]], signature.inputs)
    check_names("output", head["outputs"], signature.outputs)
    ports, tensors, start = {port.name: port for port in signature.inputs}, {}, 0
    for given in head["inputs"]:
        port, shape = ports[given["name"]], given["shape"]
        if given["datatype"] != port.datatype:
            raise port.refusal(f"is {quoted(given['datatype'])}; expected {port.datatype}")
        port.check_shape(shape)
        if "size" in given:
            array = _from_bytes(port, blob[start : start + given["size"]], shape)
            start += given["size"]
        else:
            array = from_json(port, given["data"])
        if array.size != math.prod(shape):
            expected = f"expected {math.prod(shape)} for the shape {shape}"
            raise port.refusal(f"has {array.size} elements; {expected}")
        try:
            tensors[port.name] = array.reshape(shape)
        except ValueError:  # with no element, the other axes can be of any size
            raise port.refusal(f"has the shape {shape}, which is too large") from None
    return tensors


def _from_bytes(port: Port, data: bytes, shape: Sequence[int]) -> Array:
    dtype = DTYPES[port.datatype]
    if dtype.kind == "O":
        return np.array(_strings(port, data), dtype)
    if len(data) != (size := math.prod(shape) * dtype.itemsize):
        raise port.refusal(f"has {len(data)} bytes; expected {size} for {port.datatype} {shape}")
    return np.frombuffer(data, dtype)


def _strings(port: Port, data: bytes) -> list[str]:
    try:
        return list(string_tensors.unpack(data))
    except ValueError as error:
        raise port.refusal(str(error)) from None


def encode(head: wire.TensorsHead, tensors: Tensors, signature: Signature) -> bytes:
    """The outputs that the request's `head` asks for, in the form that `decode` reads."""
    datatypes = {port.name: port.datatype for port in signature.outputs}
    described, blobs = [], []
    for name, binary in (head["outputs"] or dict.fromkeys(datatypes, head["binary"])).items():
        array = tensors[name]
        output: wire.Tensor = {"name": name, "datatype": datatypes[name], "shape": array.shape}
        if binary:
            blobs.append(_to_bytes(array))
            output["size"] = len(blobs[-1])
        else:
            output["data"] = array.ravel()
        described.append(output)
    return wire.join(described, b"".join(blobs))


def _to_bytes(array: Array) -> bytes:
    if array.dtype.kind != "O":
        return array.tobytes()
    return string_tensors.pack(array.ravel())
