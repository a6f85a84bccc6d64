"""Recognising a model from its files, as Hugging Face and sentence-transformers lay them out."""

import posixpath
from collections.abc import Callable, Collection
from enum import StrEnum
from typing import Any

from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.errors import Invalid
from callboard.common.text import quoted
from callboard.protocol.model_specs import ModelOptions, ModelSpec

PYTHON_FILE = "model.py"
TOKENIZER_FILE = "tokenizer.json"

_POOLING_FILE = "1_Pooling/config.json"
_SETTINGS_FILES = (
    "config.json",
    "tokenizer_config.json",
    "sentence_bert_config.json",
    "modules.json",
    _POOLING_FILE,
)
_USUAL_GRAPHS = ("model.onnx", "onnx/model.onnx")
_OTHER_WEIGHTS = {".pt": "TorchScript", ".pth": "PyTorch", ".safetensors": "safetensors"}
_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len",
    "pooling_mode_weightedmean_tokens": "weighted_mean",
    "pooling_mode_lasttoken": "last_token",
}
_POOLING_NAMES = {"weightedmean": "weighted_mean", "lasttoken": "last_token"}
_OTHER_HEADS = ("Classification", "QuestionAnswering", "Generation", "CausalLM", "LMHeadModel")
_POSITIONS_START_AT_TWO = ("roberta", "xlm-roberta", "camembert", "mpnet")

Names = Collection[str]
ReadJson = Callable[[str], Any]  # gives `None` for a file that is not there


class Runtime(StrEnum):
    EMBEDDING = "embedding"
    CROSS_ENCODER = "cross-encoder"
    ONNX = "onnx"
    PYTHON = "python"


def root_of(names: Names) -> str:
    """The folder that holds everything, as zipping a folder leaves it: `minilm/`, or ``."""
    root = posixpath.commonpath([posixpath.dirname(name) for name in names] or [""])
    return root and root + "/"


def needed(names: Names, options: ModelOptions, what: str) -> list[str]:
    """The files that a replica uses. A repository often holds the same weights many times over."""
    if _is_python(names, options):
        return list(names)
    if root := root_of(names):
        inside = needed([name.removeprefix(root) for name in names], options, what)
        return [root + name for name in inside]
    graph = _graph(names, options, what)
    settings = [_nearest(name, graph, names) for name in (TOKENIZER_FILE, *_SETTINGS_FILES)]
    return with_weights(graph, names) + [name for name in settings if name in names]


def with_weights(graph: str, names: Names) -> list[str]:
    """An ONNX file, and the files beside it that may hold its weights."""
    folder = posixpath.dirname(graph)
    beside = [name for name in names if posixpath.dirname(name) == folder]
    named_after = [name for name in beside if name.startswith(graph) and name != graph]
    only_graph = sum(name.lower().endswith(".onnx") for name in beside) == 1
    loose = [name for name in beside if only_graph and name.endswith((".data", ".weights", ".pb"))]
    return [graph, *(named_after or loose)]


def recognise(names: Names, read: ReadJson, options: ModelOptions, what: str) -> ModelSpec:
    """The part of a spec that the files decide."""
    if _is_python(names, options):
        if PYTHON_FILE not in names:
            raise Invalid(f"{what} has no {PYTHON_FILE}")
        return {"runtime": Runtime.PYTHON}
    graph = _graph(names, options, what)

    def settings(name: str) -> Json:
        found = read(_nearest(name, graph, names))
        return found if isinstance(found, dict) else {}

    tokenizer = _nearest(TOKENIZER_FILE, graph, names)
    guess = _text_runtime(settings("config.json")) if tokenizer in names else Runtime.ONNX
    spec: ModelSpec = {"runtime": Runtime(options.get("runtime", guess)), "file": graph}
    if spec["runtime"] is Runtime.ONNX:
        return spec
    if tokenizer not in names:
        raise Invalid(f"{what} has no {TOKENIZER_FILE}, which a text model needs")
    spec |= {"tokenizer": tokenizer, "max_length": _max_length(settings)}
    if spec["runtime"] is Runtime.EMBEDDING:
        spec |= _embedding(read(_nearest("modules.json", graph, names)), settings(_POOLING_FILE))
    return spec


def _is_python(names: Names, options: ModelOptions) -> bool:
    if "runtime" in options:
        return options["runtime"] == Runtime.PYTHON
    return root_of(names) + PYTHON_FILE in names


def _graph(names: Names, options: ModelOptions, what: str) -> str:
    graphs = sorted(name for name in names if name.lower().endswith(".onnx"))
    if wanted := options.get("file"):
        for name in (wanted, *graphs):
            if name in names and (f"/{name}".endswith(f"/{wanted}") or wanted.endswith(f"/{name}")):
                return name
        raise Invalid(f"{what} has no file {quoted(wanted)}")
    if usual := [name for name in _USUAL_GRAPHS if name in graphs]:
        return usual[0]
    if len(graphs) > 1:
        some = ", ".join(map(quoted, graphs[:3]))
        raise Invalid(f"{what} has several ONNX files ({some}); name one with the option 'file'")
    if graphs:
        return graphs[0]
    for suffix, kind in _OTHER_WEIGHTS.items():
        if any(name.endswith(suffix) for name in names):
            raise Invalid(f"{what} has {kind} weights and no ONNX file; export the model to ONNX")
    raise Invalid(f"{what} has neither an ONNX file nor a {PYTHON_FILE}")


def _nearest(name: str, graph: str, names: Names) -> str:
    beside = posixpath.join(posixpath.dirname(graph), name)
    return beside if beside in names else name


def _text_runtime(config: Json) -> Runtime:
    architectures = config.get("architectures")
    head = str(architectures[0]) if isinstance(architectures, list) and architectures else ""
    labels = config.get("id2label")
    count = len(labels) if isinstance(labels, dict) else config.get("num_labels", 1)
    if head.endswith("ForSequenceClassification") and count == 1:
        return Runtime.CROSS_ENCODER
    return Runtime.ONNX if head.endswith(_OTHER_HEADS) else Runtime.EMBEDDING


def _max_length(settings: Callable[[str], Json]) -> int | None:
    """`None` leaves it to the tokenizer's own file."""
    config = settings("config.json")
    positions = config.get("max_position_embeddings")
    if isinstance(positions, int) and config.get("model_type") in _POSITIONS_START_AT_TWO:
        positions -= 2
    stated = (
        settings("sentence_bert_config.json").get("max_seq_length"),
        settings("tokenizer_config.json").get("model_max_length"),
        positions,
    )
    usable = (n for n in stated if isinstance(n, int) and 0 < n <= limits.TEXT_TOKENS)
    return min(usable, default=None)


def _embedding(modules: Any, pooling: Json) -> ModelSpec:
    steps = str(modules)
    named = str(pooling.get("pooling_mode")).removesuffix("_tokens")
    named = _POOLING_NAMES.get(named, named)
    modes = [mode for flag, mode in _POOLING_FLAGS.items() if pooling.get(flag) or mode == named]
    # Layers after the pooling, and joined poolings, can only come from the graph's own output.
    from_graph = ".Dense" in steps or len(modes) > 1
    return {
        "pooling": "none" if from_graph else next(iter(modes), "mean"),
        "normalize": modules is None or ".Normalize" in steps,
        "query_prefix": "",
        "passage_prefix": "",
    }
