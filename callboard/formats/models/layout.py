"""Recognising a model from its files, as Hugging Face and sentence-transformers lay them out."""

import posixpath
from collections.abc import Callable, Collection
from enum import StrEnum
from typing import Any

from callboard.common.documents import Json
from callboard.common.errors import Invalid
from callboard.common.text import quoted
from callboard.formats.models import text_settings
from callboard.formats.models.text_settings import CONFIG_FILE, TextSettings
from callboard.protocol.model_specs import ModelOptions, ModelSpec

PYTHON_FILE = "model.py"
MLFLOW_FILE = "MLmodel"
TOKENIZER_FILE = "tokenizer.json"
TORCHSCRIPT_SUFFIXES = (".pt", ".pth")

_USUAL_GRAPHS = ("model.onnx", "onnx/model.onnx")
_OTHER_WEIGHTS = (*TORCHSCRIPT_SUFFIXES, ".safetensors", "pytorch_model.bin", ".h5", ".msgpack")
_OTHER_HEADS = ("Classification", "QuestionAnswering", "Generation", "CausalLM", "LMHeadModel")

Names = Collection[str]
ReadJson = Callable[[str], Any]  # gives `None` for a file that is not there


class Runtime(StrEnum):
    EMBEDDING = "embedding"
    CROSS_ENCODER = "cross-encoder"
    TEXT_CLASSIFICATION = "text-classification"
    TOKEN_CLASSIFICATION = "token-classification"
    ONNX = "onnx"
    PYTHON = "python"


CLASSIFIERS = (Runtime.TEXT_CLASSIFICATION, Runtime.TOKEN_CLASSIFICATION)


def root_of(names: Names) -> str:
    """The folder that holds everything, as zipping a folder leaves it: `minilm/`, or ``."""
    root = posixpath.commonpath([posixpath.dirname(name) for name in names] or [""])
    return root and root + "/"


def loaded(names: Names, spec: ModelSpec) -> list[str]:
    """The files that a replica may load. An archive can hold the same weights many times over."""
    if "file" not in spec:
        return list(names)
    others = tuple(name for name in graphs_in(names) if name != spec["file"])
    return [it for it in names if not (it.startswith(others) or it.endswith(_OTHER_WEIGHTS))]


def settings_of(graph: str, names: Names, read: ReadJson) -> TextSettings:
    return TextSettings(lambda name: read(nearest(name, graph, names)))


def recognise(names: Names, read: ReadJson, options: ModelOptions, what: str) -> ModelSpec:
    """The part of a spec that the files decide."""
    if is_python(names, options):
        if PYTHON_FILE not in names and MLFLOW_FILE not in names:
            raise Invalid(f"{what} has no {PYTHON_FILE}")
        return {"runtime": Runtime.PYTHON}
    graph = chosen_graph(names, options, what)
    settings = settings_of(graph, names, read)
    tokenizer = nearest(TOKENIZER_FILE, graph, names)
    guess = text_runtime(settings.config) if tokenizer in names else Runtime.ONNX
    runtime = Runtime(options.get("runtime", guess))
    spec: ModelSpec = {"runtime": runtime, "file": graph}
    if runtime is Runtime.ONNX:
        return spec
    if tokenizer not in names:
        raise Invalid(f"{what} has no {TOKENIZER_FILE}, which a text model needs")
    spec |= {"tokenizer": tokenizer}
    spec |= text_settings.of_tokens(settings)
    if runtime is Runtime.EMBEDDING:
        spec |= text_settings.of_embedding(settings, what)
    if runtime in CLASSIFIERS and (config := nearest(CONFIG_FILE, graph, names)) in names:
        spec["config"] = config
    return spec


def is_python(names: Names, options: ModelOptions) -> bool:
    if "runtime" in options:
        return options["runtime"] == Runtime.PYTHON
    is_pyfunc = root_of(names) + MLFLOW_FILE in names and not graphs_in(names)
    return is_pyfunc or root_of(names) + PYTHON_FILE in names


def graphs_in(names: Names) -> list[str]:
    return sorted(name for name in names if name.lower().endswith(".onnx"))


def chosen_graph(names: Names, options: ModelOptions, what: str) -> str:
    graphs = graphs_in(names)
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
    if weights := [name for name in names if name.endswith(_OTHER_WEIGHTS)]:
        raise Invalid(
            f"{what} has {quoted(weights[0])} and no ONNX file; `callboard model add` converts "
            "text models from safetensors and TorchScript, and others must be exported to ONNX"
        )
    raise Invalid(f"{what} has neither an ONNX file nor a {PYTHON_FILE}")


def nearest(name: str, graph: str, names: Names) -> str:
    beside = posixpath.join(posixpath.dirname(graph), name)
    return beside if beside in names else name


def text_runtime(config: Json) -> Runtime:
    architectures = config.get("architectures")
    head = str(architectures[0]) if isinstance(architectures, list) and architectures else ""
    if head.endswith("ForSequenceClassification"):
        labels = config.get("id2label")  # transformers leaves out its default, which has two
        count = len(labels) if isinstance(labels, dict) else config.get("num_labels", 2)
        return Runtime.CROSS_ENCODER if count == 1 else Runtime.TEXT_CLASSIFICATION
    if head.endswith("ForTokenClassification"):
        return Runtime.TOKEN_CLASSIFICATION
    return Runtime.ONNX if head.endswith(_OTHER_HEADS) else Runtime.EMBEDDING
