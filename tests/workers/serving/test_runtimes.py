import sys

import numpy as np
import pytest

from callboard.common import archives
from callboard.common.errors import Invalid, NotFound, Unavailable
from callboard.formats.models import describing, package
from callboard.formats.models.pooling import pool
from tests.support import onnx_models
from tests.support.onnx_models import TABLE, bare_vectors
from tests.support.paths import ROOT
from tests.support.programs import cannot_run
from workers.serving import session

EXAMPLES = ROOT / "examples" / "models"


@pytest.fixture(autouse=True)
def _own_imports(monkeypatch):
    """Loading a Python model changes these, which in a replica is for good."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", sys.dont_write_bytecode)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("mean", [2, 3]),
        ("mean_sqrt_len", [2.8284, 4.2426]),
        ("max", [3, 4]),
        ("weighted_mean", [2.3333, 3.3333]),
        ("cls", [1, 2]),
        ("last_token", [3, 4]),
    ],
)
def test_pooling_leaves_the_padding_out(mode, expected):
    tokens = np.array([[[1, 2], [3, 4], [5, 0]]], np.float32)

    assert pool(mode, tokens, np.array([[1, 1, 0]]))[0] == pytest.approx(expected, abs=1e-4)


def test_texts_batched_together_get_the_vectors_that_they_get_alone(tmp_path, load):
    texts = ["a " * 40, "today is sunny", "", "b c", "unheard of \N{SNOWMAN}"]
    expected = bare_vectors(onnx_models.embedding(tmp_path), texts)

    one, named, several, none, more = load(tmp_path).batch(
        texts[0], {"text": texts[1]}, texts[2:4], [], {"texts": texts[4:]}
    )

    assert np.allclose([one, named, *several, *more], expected, atol=1e-6)
    assert none == []


def test_a_large_request_gives_in_slices_what_its_texts_give_alone(tmp_path, load):
    texts = [f"{'a b ' * (n * 37 % 100)}today" for n in range(60)]
    vectors = load(onnx_models.embedding(tmp_path / "e"))
    scores = load(onnx_models.cross_encoder(tmp_path / "c"))

    large, small = vectors.batch(texts, "a")

    assert np.allclose([*large, small], bare_vectors(tmp_path / "e", [*texts, "a"]), atol=1e-6)
    alone = [scores({"query": "a", "texts": [text]})[0] for text in texts]
    assert scores({"query": "a", "texts": texts}) == alone


def test_a_long_text_is_cut_and_a_kind_gets_its_prefix(tmp_path, load):
    model = load(onnx_models.embedding(tmp_path), max_length=4, query_prefix="c ")

    assert model("a b today is sunny") == model("a b")
    assert model({"text": "a", "kind": "query"}) == model("c a") != model("a")


def test_a_text_model_names_the_input_that_it_expects(tmp_path, load):
    wrong, lone_surrogate = load(onnx_models.embedding(tmp_path)).batch({"txet": "a"}, "\ud800")

    assert wrong.startswith("invalid: the input must be a string, a list of strings")
    assert len(lone_surrogate) == onnx_models.SIZE


def test_a_cross_encoder_scores_each_text_in_order(tmp_path, load):
    model = load(onnx_models.cross_encoder(tmp_path))

    assert model({"query": "today", "texts": ["b c", "a"]}) == [9 + 10 + 3, 8 + 3]
    assert "the input must be" in model(["today", "a"])


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        ({"ids": [[1, 2, 3]]}, "input 'ids' has the shape [1, 3]; expected [-1, 2]"),
        ({"ids": [[1, 2], [3]]}, "rows of different lengths"),
        ({"ids": [[1, 2.5]]}, "holds 2.5; expected INT32"),
        ({"ids": [[1, "2"]]}, 'holds "2"; expected INT32'),
        ({"ids": [[1, 2**31]]}, "outside the range of INT32"),
        ({"id": [[1, 2]]}, "no input 'id'; expected ['ids']"),
        ({}, "input 'ids' is missing"),
        ({"ids": [[1, 99]]}, "out of data bounds"),
    ],
)
def test_a_graphs_bad_input_fails_alone_and_is_named(tmp_path, load, payload, cause):
    model = load(onnx_models.lookup(tmp_path), max_batch=8)

    before, bad, after = model.batch({"ids": [[0, 1], [2, 3]]}, payload, [[4, 5]])

    assert cause in bad
    assert np.allclose(before["rows"] + after["rows"], TABLE[:6].reshape(3, 2, -1))


def test_a_corrupt_graph_is_named(tmp_path, load):
    (tmp_path / "net.onnx").write_bytes(b"not a graph")

    with pytest.raises(Invalid, match=r"'net\.onnx' is corrupt"):
        load(tmp_path)


def test_a_python_models_batch_is_rerun_singly_when_one_input_breaks_it(load):
    good, bad = load(EXAMPLES / "word-count").batch({"text": "the b b"}, {})

    assert good == {"b": 2}
    assert bad.startswith("prediction_failed: KeyError: 'text'")


def test_a_python_models_output_may_hold_arrays_and_huge_integers_but_no_sets(tmp_path, load):
    source = "import numpy\nclass Model:\n def predict(self, code): return eval(code)"
    model = load(onnx_models.python(tmp_path, source))

    assert model("[numpy.eye(2).T, 2**70]") == [[[1, 0], [0, 1]], 2**70]
    assert "a value of the type set is not JSON" in model("{1}")


def test_async_methods_share_one_event_loop(tmp_path, load):
    source = """
import asyncio
class Model:
    async def predict(self, payload):
        return id(asyncio.get_running_loop())
    async def predict_batch(self, payloads):
        return await asyncio.gather(*map(self.predict, payloads))
"""
    model = load(onnx_models.python(tmp_path, source))

    assert model.batch(1, 2) == [model(3)] * 2


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize("listed", [[], ["CUDAExecutionProvider"]], ids=["absent", "not starting"])
def test_a_graph_that_asks_for_a_gpu_never_runs_on_the_cpu(tmp_path, monkeypatch, listed):
    monkeypatch.setattr(session.onnxruntime, "get_available_providers", lambda: listed)
    spec = {"file": "model.onnx", "threads": 1, "gpus": 1}

    with pytest.raises(Invalid, match="asks for a GPU"):
        session.Session(spec, onnx_models.lookup(tmp_path))


def test_the_example_classifier_sorts_questions_that_it_was_not_trained_on(load):
    questions = ["it loops forever and times out", {"text": "segfault in my linked list"}]

    answers = load(EXAMPLES / "triage").batch(*questions)

    assert [answer["label"] for answer in answers] == ["slow", "crash"]


def test_minilm_from_the_hub_gives_its_known_vector(tmp_path, load):
    try:
        with package.pack("hf:Xenova/all-MiniLM-L6-v2", {}) as packed:
            archives.unpack(packed, tmp_path, package.BOUNDS)
    except (Unavailable, NotFound) as error:
        cannot_run(str(error))
    texts = ["today is sunny", "a rather longer sentence, which pads the first"]

    vectors = load(tmp_path)(texts)

    assert vectors[0][:4] == pytest.approx([-0.0233, 0.0898, 0.0785, 0.0611], abs=1e-4)
    assert np.allclose(vectors, bare_vectors(tmp_path, texts, "onnx/model.onnx"), atol=1e-5)
    assert [file.name for file in (tmp_path / "onnx").iterdir()] == ["model.onnx"]
    warning = describing.settings(load(tmp_path).spec)["warning"]
    assert "sentence-transformers/all-MiniLM-L6-v2, which reads 256 tokens" in warning
    assert "notes" not in load(tmp_path, max_length=256).spec
