"""A Python model's JSON, to and from Open Inference's tensors."""

import json

import numpy as np
import pytest

from callboard.common.errors import Invalid, PredictionFailed, TooLarge
from callboard.predictions import outputs
from web.inference import json_tensors


def payload(*inputs, blob=b""):
    tensors = [{"name": "x", "datatype": "FP32", "shape": [2]} | given for given in inputs]
    return json.loads(json_tensors.to_payload({"inputs": tensors}, blob))


def tensors(answer, *, binary=False, **wanted):
    return json_tensors.from_answer({"outputs": wanted, "binary": binary}, json.dumps(answer))


@pytest.mark.parametrize("shape", [[], [0], [3], [2, 0], [0, 2], [2, 3, 4]])
def test_a_tensor_is_nested_as_numpy_would_and_comes_back_the_same(shape):
    array = np.arange(np.prod(shape), dtype="<f8").reshape(shape)
    given = {"datatype": "FP64", "shape": shape}

    found = payload(given | {"size": array.nbytes}, blob=array.tobytes())

    assert found == payload(given | {"data": array.ravel().tolist()}) == {"x": array.tolist()}
    (output,), blob = tensors(found, binary=True)
    assert (output["shape"], blob) == (list(np.shape(array.tolist())), array.tobytes())


def test_a_sole_input_and_an_answer_that_is_no_object_go_by_fixed_names():
    assert payload({"name": "input", "data": [1, 2]}) == [1, 2]
    assert tensors([[1], [2.5]])[0] == [
        {"name": "output", "datatype": "FP64", "shape": [2, 1], "data": [1, 2.5]}
    ]


@pytest.mark.parametrize(
    ("inputs", "blob", "error"),
    [
        ([{"data": [1]}], b"", "the 2 elements of its shape"),
        ([{"data": [1, "2"]}], b"", "only FP32 elements"),
        ([{"data": [1, 2.5], "datatype": "INT8"}], b"", "only INT8 elements"),
        ([{"data": [[1], []]}], b"", "rows of one length"),
        ([{"data": [1, 2], "datatype": "BF16"}], b"", "is 'BF16'"),
        ([{"data": [1, 2]}] * 2, b"", "given twice"),
        ([{"size": 3}], b"abc", "has 3 bytes; expected 8"),
        ([{"size": 5, "datatype": "BYTES"}], b"\2\0\0\0a", "cut short"),
        ([{"size": 5, "datatype": "BYTES"}], b"\1\0\0\0\xff", "expected UTF-8"),
        ([{"size": 12, "datatype": "BYTES"}], bytes(12), "the 2 elements of its shape"),
        ([{"data": [], "shape": [2**31, 0]}], b"", "a Python model's limit"),
    ],
)
def test_a_wrong_input_is_named(inputs, blob, error):
    with pytest.raises((Invalid, TooLarge), match=error):
        payload(*inputs, blob=blob)


@pytest.mark.parametrize("odd", [[[1], [1, 2]], [1, "a"], [True, 1], {"a": 1}, 2**63])
def test_an_output_that_is_no_tensor_matters_only_if_it_is_asked_for(odd):
    answer = {"label": "a", "odd": odd}

    assert tensors(answer, label=True)[1] == b"\1\0\0\0a"
    with pytest.raises(PredictionFailed, match="'odd' is no tensor"):
        tensors(answer)
    with pytest.raises(Invalid, match="no output 'other', but 'label', 'odd'"):
        tensors(answer, other=False)


@pytest.mark.parametrize(
    "odd", [[[1]], [1, 2], [[1], [1, 2]], [[], []], [[1], [True]], [[1], [1e39]], {"a": 1, "b": 2}]
)
def test_an_output_that_is_not_a_vector_for_each_text_is_refused(odd):
    with pytest.raises(PredictionFailed, match="a list of 2 vectors"):
        outputs.vectors(json.dumps(odd).encode(), 2)
