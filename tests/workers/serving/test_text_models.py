"""A text model's own settings, the options of its requests, and classifiers."""

import json

import numpy as np
import onnx
import pytest

from callboard.common.errors import Invalid
from callboard.formats.models import describing, package
from callboard.protocol import model_abilities
from callboard.protocol import prediction_wire as wire
from tests.support import onnx_models
from tests.support.onnx_models import TABLE, WORDS, bare_vectors
from workers.serving import batching

PROMPTS = "config_sentence_transformers.json"


def with_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return folder


def modules(*names):
    steps = [("Transformer", ""), *((name, f"{n}_{name}") for n, name in enumerate(names, 1))]
    return [{"type": f"sentence_transformers.models.{it}", "path": path} for it, path in steps]


@pytest.fixture
def folder(tmp_path):
    return onnx_models.embedding(tmp_path / "model")


def test_a_models_prompts_are_chosen_by_kind_or_name_and_one_is_the_default(folder, load):
    prompts = {"query": "a ", "document": "b ", "topic": "c "}
    model = load(
        with_files(folder, {PROMPTS: {"prompts": prompts, "default_prompt_name": "topic"}})
    )
    choices = [{}, {"kind": "query"}, {"kind": "passage"}, {"prompt_name": "document"}]

    vectors = model.batch(*({"text": "today", **choice} for choice in choices))

    assert np.allclose(vectors, bare_vectors(folder, [f"{it} today" for it in "cabb"]), atol=1e-6)
    assert model({"text": "today", "prompt_name": "topic"}) == vectors[0]
    assert '"passage" or "topic"' in model({"text": "today", "prompt_name": "other"})
    assert "not both" in model({"text": "today", "prompt_name": "topic", "kind": "query"})


def test_a_prompt_can_be_left_out_of_the_pooling(folder, load):
    files = {"1_Pooling/config.json": {"pooling_mode": "mean", "include_prompt": False}}
    model = load(with_files(folder, files), query_prefix="a b ", normalize=False)

    vector = model({"text": "today", "kind": "query"})

    assert np.allclose(vector, TABLE[[WORDS.index("today"), WORDS.index("[SEP]")]].mean(axis=0))


def test_lower_casing_and_the_side_that_is_cut_are_followed(folder, load):
    plain = load(folder)
    files = {
        "sentence_bert_config.json": {"do_lower_case": True, "max_seq_length": 4},
        "tokenizer_config.json": {"truncation_side": "left", "model_max_length": 3},
    }
    model = load(with_files(folder, files))

    assert model("Today " * 1000 + "IS Sunny") == plain("is sunny") != plain("IS Sunny")


def test_settings_that_change_nothing_ask_for_no_newer_worker(folder, spec_of):
    files = {
        "modules.json": modules("Pooling", "Normalize"),
        "1_Pooling/config.json": {"pooling_mode": "cls", "include_prompt": True},
        "sentence_bert_config.json": {"do_lower_case": False},
        PROMPTS: {"prompts": {"query": "q: ", "document": ""}, "default_prompt_name": None},
        "callboard.json": {"notes": ["converted: from PyTorch"]},
    }

    spec = spec_of(with_files(folder, files))

    assert (spec["pooling"], spec["query_prefix"]) == ("cls", "q: ")
    assert not model_abilities.needs(spec)
    assert "notes" not in model_abilities.spec_for([], spec)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"modules.json": modules("Pooling", "Dense")}, "such as a dense layer"),
        ({"1_Pooling/config.json": {"pooling_mode": ["mean", "max"]}}, "a plain pooling"),
        ({PROMPTS: {"truncate_dim": 4}}, "a plain pooling"),
        ({PROMPTS: {"model_type": "SparseEncoder"}}, "no dense vector"),
        ({PROMPTS: {"default_prompt_name": "gone"}}, "no prompt 'gone'"),
        ({PROMPTS: {"prompts": ["a"]}}, "must be texts"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused(folder, spec_of, files, cause):
    with pytest.raises(Invalid, match=cause):
        spec_of(with_files(folder, files))


def test_external_weights_are_those_that_the_graph_names(folder, load_packed):
    expected, graph = bare_vectors(folder, ["today"]), folder / "model.onnx"
    external = {"save_as_external_data": True, "size_threshold": 0}
    onnx.save(onnx.load(graph), graph, location="table.raw", **external)
    (folder / "model.onnx_data").write_text("left over")

    assert np.allclose(load_packed(folder)(["today"]), expected, atol=1e-6)
    with package.pack(str(graph), {}) as packed:
        assert b"table.raw" in packed.read_bytes()
        assert b"left over" not in packed.read_bytes()
    (folder / "table.raw").unlink()
    with pytest.raises(Invalid, match=r"keeps weights in 'table\.raw'"):
        load_packed(folder)


@pytest.mark.parametrize("count", [3, 300])  # in one batch, and in slices
def test_a_caller_learns_which_texts_were_cut_or_is_refused(folder, load, count):
    model = load(folder, max_length=5)
    texts = ["a b c"] * count
    texts[1] = "a b c a"

    cut, whole = model.answers(texts, "a b c")
    refused, fits = model.batch(*({"texts": it, "truncate": False} for it in (texts, texts[2:])))

    assert (cut.truncated, whole.truncated, len(fits)) == ([1], [], count - 2)
    assert refused.startswith("too_large: text 1 (counted from 0) is over the model's limit of 5")
    assert "true or false" in model({"text": "a", "truncate": "no"})


def test_a_pair_that_is_cut_is_reported(tmp_path, load):
    model = load(onnx_models.cross_encoder(tmp_path), max_length=6)

    (answer,) = model.answers({"query": "a", "texts": ["b c", "b c a"]})

    assert answer.truncated == [1]


def test_a_classifier_gives_every_label_with_the_likeliest_first(tmp_path, load):
    model = load(onnx_models.classifier(tmp_path))

    one, several, many = model.batch("rainy", ["sunny", ["a", "rainy"]], ["rainy"] * 300)

    assert [label["label"] for label in one] == ["wet", "dry"]
    assert [label["score"] for label in one] == pytest.approx([0.7311, 0.2689], abs=1e-4)
    assert (several[0][0]["label"], several[1], many) == ("dry", one, [one] * 300)
    assert model({"text": "a", "text_pair": "rainy"}) == one
    assert model({"text": "rainy rainy", "raw_scores": True})[0] == {"label": "wet", "score": 2}


def test_labels_that_do_not_exclude_each_other_are_scored_apart(tmp_path, load):
    model = load(onnx_models.classifier(tmp_path, problem_type="multi_label_classification"))

    assert [it["score"] for it in model("rainy")] == pytest.approx([0.7311, 0.5], abs=1e-4)


def test_labels_that_do_not_fit_the_graph_fail_the_load(tmp_path, load):
    with pytest.raises(Invalid, match="its 3 labels"):
        load(onnx_models.classifier(tmp_path, id2label=dict(enumerate("xyz"))))


def test_a_classifier_takes_text_or_its_graphs_own_tensors(tmp_path, load):
    model = load(onnx_models.classifier(tmp_path))
    feeds = {"input_ids": [[7]], "attention_mask": [[1]], "token_type_ids": [[0]]}

    def infer(datatype, shape, **inputs):
        tensors = [
            {"name": name, "datatype": datatype, "shape": shape, "data": data}
            for name, data in inputs.items()
        ]
        body = wire.join({"inputs": tensors, "outputs": {}, "binary": False}, b"")
        (answer,) = batching.answer(
            model.runtime, [wire.Request("1", wire.Form.TENSORS, False, 1, body)]
        )
        return wire.split(answer.body)[0][0]["data"]

    assert model.batch(feeds, "rainy") == [{"logits": [[0, 1]]}, model("rainy")]
    assert infer("INT64", [1, 1], **feeds) == [0, 1]
    assert [*map(json.loads, infer("BYTES", [1], text=["rainy"]))] == [model("rainy")]


@pytest.mark.parametrize(
    ("strategy", "words"),
    [
        (None, ["a b", "a", "b"]),
        ("first", ["a b", "ac b"]),
        ("max", ["a b", "ac b"]),
        ("average", ["a b", "ac b"]),
        ("none", ["a", "b", "a", "b"]),
    ],
)
def test_a_token_classifier_finds_entities_in_the_callers_own_text(tmp_path, load, strategy, words):
    text = "\N{GRINNING FACE} a b ac b today"
    model = load(onnx_models.tagger(tmp_path))

    found, nothing = model({"texts": [text, ""], "aggregation_strategy": strategy})

    assert [it["word"] for it in found] == [text[it["start"] : it["end"]] for it in found] == words
    assert found[0].get("entity_group", found[0].get("entity")) in ("PER", "B-PER")
    assert (found[0]["score"], nothing) == (pytest.approx(0.99975, abs=1e-5), [])


def test_int8_is_close_to_fp32_and_the_same_whatever_shares_the_batch(tmp_path, load, load_packed):
    folder = onnx_models.projected(tmp_path)
    exact, model = load(folder)("today is"), load_packed(folder, quantize="int8")

    alone, (together, *_) = model("today is"), model(["today is", "c c", "a b c"])

    assert alone == together != exact
    assert np.dot(alone, exact) > 0.999
    assert describing.settings(model.spec)["int8"].startswith("cosine with fp32 0.99")


def test_what_cannot_be_quantized_is_refused(tmp_path, folder, spec_of):
    with pytest.raises(Invalid, match="no 32-bit matrices"):
        spec_of(folder, quantize="int8")
    with pytest.raises(Invalid, match="is for text models"):
        spec_of(onnx_models.lookup(tmp_path / "graph"), quantize="int8")
    with (
        package.pack(str(folder), {}) as packed,
        packed.open("rb") as upload,
        pytest.raises(Invalid, match="before the upload"),
    ):
        package.inspect(upload, {"quantize": "int8"})


def test_add_and_show_print_how_a_model_is_run(tmp_path, command):
    files = {PROMPTS: {"prompts": {"query": "q: "}}, "tokenizer_config.json": {"max_len": 64}}
    folder = with_files(onnx_models.projected(tmp_path / "model"), files)

    added = command("model", "add", "tiny", folder, "--quantize", "int8")

    for printed in (added, command("model", "show", "tiny")):
        lines = [" ".join(line.split()) for line in printed.output.splitlines()]
        assert {"max_length 64 tokens", "pooling mean, normalized"} <= set(lines)
        assert "prompts query 'q: '" in lines
        assert any(line.startswith("int8 cosine with fp32 0.99") for line in lines)
