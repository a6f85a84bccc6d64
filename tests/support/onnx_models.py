"""Tiny models, built on the spot, and what bare onnxruntime says of them."""

import hashlib
import io
import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from callboard.common import archives

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "today", "is", "sunny", "rainy", "a", "b", "c"]
SIZE = 8
TABLE = np.random.default_rng(7).normal(size=(len(WORDS), SIZE)).astype(np.float32)
ELEMENT_TYPES = {
    "BOOL": TensorProto.BOOL,
    **{
        f"{u}INT{n}": getattr(TensorProto, f"{u}INT{n}") for u in ("", "U") for n in (8, 16, 32, 64)
    },
    "FP16": TensorProto.FLOAT16,
    "FP32": TensorProto.FLOAT,
    "FP64": TensorProto.DOUBLE,
    "BYTES": TensorProto.STRING,
}

_port = helper.make_tensor_value_info
_node = helper.make_node
_TOKENS = [
    _port(name, TensorProto.INT64, ["texts", "tokens"])
    for name in ("input_ids", "attention_mask", "token_type_ids")
]


def embedding(folder):
    """A token's vector is its row of the table."""
    nodes = [_node("Gather", ["table", "input_ids"], ["last_hidden_state"])]
    output = _port("last_hidden_state", TensorProto.FLOAT, ["texts", "tokens", SIZE])
    _save(folder, nodes, _TOKENS, [output], table=TABLE)
    _save_tokenizer(folder)
    return folder


def slow_embedding(folder):
    """It takes about as long as a real one: a tenth of a second for a long text."""
    nodes = [_node("Gather", ["table", "input_ids"], ["hidden0"])]
    nodes += [_node("MatMul", [f"hidden{n}", "square"], [f"hidden{n + 1}"]) for n in range(20)]
    output = _port("hidden20", TensorProto.FLOAT, ["texts", "tokens", 64 * SIZE])
    square = np.eye(64 * SIZE, dtype=np.float32)
    _save(folder, nodes, _TOKENS, [output], table=np.tile(TABLE, 64), square=square)
    _save_tokenizer(folder)
    return folder


def cross_encoder(folder):
    """A pair's score is the sum of the ids of its second text, the closing [SEP] included."""
    nodes = [
        _node("Mul", ["input_ids", "token_type_ids"], ["second"]),
        _node("Cast", ["second"], ["floats"], to=TensorProto.FLOAT),
        _node("ReduceSum", ["floats", "axes"], ["logits"]),
    ]
    output = _port("logits", TensorProto.FLOAT, ["texts", 1])
    _save(folder, nodes, _TOKENS, [output], axes=np.array([1]))
    _save_tokenizer(folder)
    config = {"architectures": ["BertForSequenceClassification"], "id2label": {"0": "score"}}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def classifier(folder, **config):
    """The logits of `dry` and `wet` count a text's `sunny` and its `rainy`."""
    table = np.zeros((len(WORDS), 2), np.float32)
    table[WORDS.index("sunny"), 0] = table[WORDS.index("rainy"), 1] = 1
    nodes = [
        _node("Gather", ["table", "input_ids"], ["rows"]),
        _node("ReduceSum", ["rows", "axes"], ["logits"], keepdims=0),
    ]
    output = _port("logits", TensorProto.FLOAT, ["texts", 2])
    _save(folder, nodes, _TOKENS, [output], table=table, axes=np.array([1]))
    return _with_head(folder, "BertForSequenceClassification", ["dry", "wet"], config)


def tagger(folder):
    """`a` begins a person and `b` goes on with one. The piece `##c` is barely outside."""
    words = [*WORDS, "##c"]
    table = np.tile(np.float32([9, 0, 0]), (len(words), 1))
    table[[words.index(word) for word in ("a", "b", "##c")]] = [[0, 9, 0], [0, 0, 9], [1, 0, 0]]
    output = _port("logits", TensorProto.FLOAT, ["texts", "tokens", 3])
    nodes = [_node("Gather", ["table", "input_ids"], ["logits"])]
    _save(folder, nodes, _TOKENS, [output], table=table)
    _with_head(folder, "BertForTokenClassification", ["O", "B-PER", "I-PER"], {})
    _save_tokenizer(folder, models.WordPiece({word: n for n, word in enumerate(words)}))
    return folder


def _with_head(folder, head, labels, config):
    _save_tokenizer(folder)
    config = {"architectures": [head], "id2label": dict(enumerate(labels)), **config}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def projected(folder):
    """An embedding with a matrix to quantize. The row of `c` is far larger than the others."""
    table = np.tile(TABLE, 8)
    table[WORDS.index("c")] *= 50
    matrix = np.random.default_rng(8).normal(size=(8 * SIZE, SIZE)).astype(np.float32)
    nodes = [
        _node("Gather", ["table", "input_ids"], ["rows"]),
        _node("MatMul", ["rows", "matrix"], ["last_hidden_state"]),
    ]
    output = _port("last_hidden_state", TensorProto.FLOAT, ["texts", "tokens", SIZE])
    _save(folder, nodes, _TOKENS, [output], table=table, matrix=matrix)
    _save_tokenizer(folder)
    return folder


def lookup(folder):
    """`rows` of the table for the `ids`, two to a row. An id outside the table fails the run."""
    ids = _port("ids", TensorProto.INT32, ["n", 2])
    rows = _port("rows", TensorProto.FLOAT, ["n", 2, SIZE])
    _save(folder, [_node("Gather", ["table", "ids"], ["rows"])], [ids], [rows], table=TABLE)
    return folder


def echo(folder):
    """For every datatype, an output `out_TYPE` that repeats the input `TYPE`."""
    nodes = [_node("Identity", [name], [f"out_{name}"]) for name in ELEMENT_TYPES]
    inputs = [_port(name, kind, ["n", 2]) for name, kind in ELEMENT_TYPES.items()]
    outputs = [_port(f"out_{name}", kind, ["n", 2]) for name, kind in ELEMENT_TYPES.items()]
    _save(folder, nodes, inputs, outputs)
    return folder


def python(folder, source):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.py").write_text(source)
    return folder


def bare_vectors(folder, texts, graph="model.onnx"):
    """Mean-pooled and normalised, one text at a time, with none of Callboard's code."""
    import onnxruntime  # only once conftest has turned its telemetry off

    session = onnxruntime.InferenceSession(folder / graph)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    vectors = []
    for text in texts:
        ids = np.array([tokenizer.encode(text).ids])
        feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = session.run(None, feeds)[0][0].mean(axis=0)
        vectors.append(mean / np.linalg.norm(mean))
    return np.array(vectors)


def _save(folder, nodes, inputs, outputs, **constants):
    folder.mkdir(parents=True, exist_ok=True)
    weights = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "tiny", inputs, outputs, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, folder / "model.onnx")


def _save_tokenizer(folder, model=None):
    model = model or models.WordLevel({word: n for n, word in enumerate(WORDS)}, "[UNK]")
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.enable_padding(length=16)  # as real ones are often saved
    tokenizer.save(str(folder / "tokenizer.json"))


def zipped(folder):
    out = io.BytesIO()
    archives.zip_files(archives.files_in(folder), out)
    return out.getvalue()


def registration(package, **fields):
    """The body with which ML Commons' clients register a zip of `embedding`."""
    config = {"model_type": "bert", "embedding_dimension": SIZE, "normalize_result": True}
    return {
        "name": "acme/Tiny Model",
        "version": "1.0.0",
        "model_format": "ONNX",
        "model_config": config | {"framework_type": "sentence_transformers"},
        "model_content_hash_value": hashlib.sha256(package).hexdigest(),
        **fields,
    }
