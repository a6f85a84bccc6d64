"""Tensors as Triton's client sends them, and what passes through Redis."""

import json
import math
import struct

import pytest
from hypothesis import strategies as st
from werkzeug.datastructures import Headers

from callboard.common.errors import Invalid, PredictionFailed
from callboard.protocol import prediction_wire as wire
from callboard.protocol import string_tensors
from tests.fuzz.mutations import damaged, edit_bytes, edit_json
from tests.fuzz.runs import fuzz
from web.inference import json_tensors
from web.inference.tensors import JSON_LENGTH_HEADER, read_request
from workers.serving import tensors
from workers.serving.tensors import Port, Signature

ID = "a" * wire.ID_LENGTH
PORTS = [Port("x", "FP32", []), Port("n", "INT8", [-1]), Port("text", "BYTES", [-1])]
X = {"name": "x", "datatype": "FP32", "shape": [2, 1]}
N = {"name": "n", "datatype": "INT8", "shape": [2], "data": [1, -2]}
TEXT = {"name": "text", "datatype": "BYTES", "shape": [2]}
REQUESTS = [
    ({"id": "1", "inputs": [X | {"data": [[0.5], [1]]}, N, TEXT | {"data": ["a", "é"]}]}, b""),
    ({"inputs": [X | {"shape": [0, 1], "data": []}, N, TEXT | {"data": ["", ""]}]}, b""),
    (
        {
            "inputs": [
                X | {"parameters": {"binary_data_size": 8}},
                N,
                TEXT | {"parameters": {"binary_data_size": 11}},
            ],
            "outputs": [{"name": "text", "parameters": {"binary_data": True}}],
        },
        struct.pack("<2f", 0.5, 1) + string_tensors.pack(["a", "é"]),
    ),
]


def edit_request(request, random):
    head, blob = request
    if blob and random.random() < 0.3:
        return head, edit_bytes(blob, random)
    return edit_json(head, random), blob


def for_a_graph(head, blob):
    signature = Signature(PORTS, PORTS)
    arrays = tensors.decode(*wire.split(wire.join(head, blob)), signature)
    assert all(list(arrays[it["name"]].shape) == it["shape"] for it in head["inputs"])
    assert wire.split(tensors.encode(head, arrays, signature))[0]


def for_python(head, blob):
    payload = json.loads(json_tensors.to_payload(head, blob))
    assert list(payload) == [it["name"] for it in head["inputs"]]


@pytest.mark.parametrize("pass_on", [for_a_graph, for_python])
def test_a_damaged_infer_request_gives_tensors_or_is_refused(pass_on):
    def check(request):
        head, blob = json.dumps(request[0]).encode(), request[1]
        pass_on(*read_request(head + blob, Headers({JSON_LENGTH_HEADER: len(head)}))[1:])

    fuzz(damaged(REQUESTS, edit_request), check, 200)


def test_any_answer_of_a_python_model_gives_tensors_or_is_refused():
    def check(case):
        answer, binary = case
        head = wire.TensorsHead(inputs=[], outputs={}, binary=binary)
        try:
            outputs, blob = json_tensors.from_answer(head, json.dumps(answer).encode())
        except PredictionFailed as error:
            raise Invalid(str(error)) from None
        assert sum(it.get("size", 0) for it in outputs) == len(blob)
        assert binary or all(len(it["data"]) == math.prod(it["shape"]) for it in outputs)

    answers = damaged([{"labels": ["a", "b"], "p": [[0.5, 1]], "ok": True}, [1, 2]], edit_json)

    fuzz(st.tuples(answers, st.booleans()), check, 100)


def test_a_damaged_request_is_read_as_it_stands_or_dropped():
    def check(data):
        if (request := wire.Request.decode(data)) is None:
            raise Invalid("dropped")
        assert len(request.encode()) == len(data)
        assert data.endswith(request.body)

    sent = [wire.Request(ID, form, False, 30, b'{"a": 1}').encode() for form in wire.Form]

    fuzz(damaged(sent, edit_bytes), check, 100)


def test_a_damaged_reply_gives_well_typed_answers_or_is_dropped():
    def check(data):
        try:
            read = list(wire.read_reply(data))
        except ValueError as error:
            raise Invalid(str(error)) from None
        for source, answer in read:
            assert math.isfinite(source.seconds)
            assert list(map(type, answer[:4])) == [str, str, bytes, int]
            assert all(type(place) is int for place in answer.truncated or [])

    answers = [wire.Answer(ID, wire.OK, b"[1]", 7, [0]), wire.Answer(ID, "invalid", b"no")]
    reply = wire.reply_commands(wire.Source("w", 1, 0.5, "r"), answers)[0][2]
    head, bodies = wire.split(reply)
    forged = damaged([head], edit_json).map(lambda it: json.dumps(it).encode() + b"\n" + bodies)

    fuzz(forged | damaged([reply], edit_bytes), check, 150)
