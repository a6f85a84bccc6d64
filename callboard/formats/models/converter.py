"""The script that converts a model to ONNX, in an environment that has PyTorch and no Callboard.

`converter.py JOB` reads a `conversion.Job` from that file, and writes the graph, the tokenizer and
their settings into its folder `out`. It fails unless the graph gives what the original does.
"""

import inspect
import json
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from tokenizers import Tokenizer

_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
_POOLED, _TOKENS, _LOGITS = "sentence_embedding", "last_hidden_state", "logits"
_OPSET = 17
_TOLERANCE = 1e-3  # of the largest output. Rounding makes a hundredth of that
_LONGEST_PROBE = 512

Json = dict[str, Any]
Features = dict[str, Any]  # tensors, by the names in `_INPUTS`


@dataclass
class Original:
    module: Any
    run: Callable[[Features], Any]  # gives the one tensor that is served
    inputs: list[str]
    output: str
    tokenizer: Any
    max_length: int
    settings: dict[str, Json] = field(default_factory=dict)  # files to write beside the graph
    graph: Any = None  # a module from the inputs, in order, to that tensor, if not the usual one


class _Positional(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, original: Original) -> None:
        super().__init__()
        self.model = original.module
        self._run, self._inputs = original.run, original.inputs

    def forward(self, *tensors: Any) -> Any:
        return self._run(dict(zip(self._inputs, tensors, strict=True)))


def _loading(job: Json) -> tuple[Json, Json]:
    """Options for every loader, and for the model's. Eager attention exports the plainest graph."""
    trust = {"trust_remote_code": job["trust_remote_code"]}
    return trust, {"dtype": torch.float32, "attn_implementation": "eager"}


def _embedding(job: Json) -> Original:
    from sentence_transformers import SentenceTransformer

    trust, options = _loading(job)
    model = SentenceTransformer(job["source"], device="cpu", model_kwargs=options, **trust)
    body = model[0].auto_model
    _load_whole(type(body), body.name_or_path, job)  # only for its check

    def run(features: Features) -> Any:
        if job["pooled"]:
            return model(dict(features))[_POOLED][:, : model.truncate_dim]
        return model[0](dict(features))["token_embeddings"]

    output = _POOLED if job["pooled"] else _TOKENS
    return _with_settings(model, body, run, output, model.tokenizer, model.max_seq_length)


def _load_whole(kind: Any, folder: str, job: Json) -> Any:
    """transformers makes up the weights that a file lacks, and only warns of it."""
    trust, options = _loading(job)
    model, found = kind.from_pretrained(folder, output_loading_info=True, **options, **trust)
    if missing := sorted(key for key in found["missing_keys"] if "pooler." not in key):
        raise ValueError(f"it has no weights for {missing[0]}")
    return model


def _classifier(job: Json) -> Original:
    import transformers

    by_token = job["runtime"] == "token-classification"
    name = "AutoModelForTokenClassification" if by_token else "AutoModelForSequenceClassification"
    model = _load_whole(getattr(transformers, name), job["source"], job)
    tokenizer = transformers.AutoTokenizer.from_pretrained(job["source"], **_loading(job)[0])

    def run(features: Features) -> Any:
        return model(**features).logits

    return _with_settings(model, model, run, _LOGITS, tokenizer, tokenizer.model_max_length)


def _with_settings(
    module: Any, body: Any, run: Callable[[Features], Any], output: str, tokenizer: Any, length: int
) -> Original:
    taken = set(inspect.signature(body.forward).parameters) & set(tokenizer.model_input_names)
    config = body.config.to_dict() | {"architectures": [type(body).__name__]}
    config.pop("_name_or_path", None)  # a temporary folder
    own = {"model_max_length": length, "truncation_side": tokenizer.truncation_side}
    return Original(
        module,
        run,
        [name for name in _INPUTS if name in taken],
        output,
        Tokenizer.from_str(tokenizer.backend_tokenizer.to_str()),
        min(length, getattr(body.config, "max_position_embeddings", length + 2) - 2),
        {"config.json": config, "tokenizer_config.json": own},
    )


def _torchscript(job: Json) -> Original:
    """As opensearch-py-ml traces them: with one dictionary of tensors, or each by its name."""
    module = torch.jit.load(Path(job["source"], job["file"]), map_location="cpu").eval()
    tokenizer = Tokenizer.from_str(Path(job["source"], "tokenizer.json").read_text("utf-8-sig"))
    arguments = module.forward.schema.arguments[1:]
    takes_dictionary = str(arguments[0].type).startswith("Dict")
    names = [argument.name for argument in arguments]
    if takes_dictionary:
        names = [name for name in _INPUTS if f'"{name}"' in module.code]
    elif not set(names) <= set(_INPUTS):
        raise ValueError(f"it takes {names}, and a text model takes only {list(_INPUTS)}")

    def call(features: Features) -> Any:
        return module(dict(features)) if takes_dictionary else module(**features)

    outputs = call(_features(tokenizer, names, ["A sentence."]))
    if isinstance(outputs, dict):
        usual = (_POOLED, _LOGITS, "token_embeddings", _TOKENS)
        key: str | int = next((name for name in usual if name in outputs), next(iter(outputs)))
    else:
        key = 0

    def run(features: Features) -> Any:
        outputs = call(features)
        return outputs if isinstance(outputs, torch.Tensor) else outputs[key]

    sample = outputs if isinstance(outputs, torch.Tensor) else outputs[key]
    is_score = key == _LOGITS or sample.shape[-1] == 1
    output = _LOGITS if is_score else _TOKENS if sample.dim() == 3 else _POOLED
    length = (tokenizer.truncation or {}).get("max_length", _LONGEST_PROBE)
    original = Original(module, run, names, output, tokenizer, length)
    # The exporter can't trace through a script, but it takes one that has been traced already.
    original.graph = torch.jit.trace(_Positional(original), _example(original), check_trace=False)
    if is_score:
        head = "ForTokenClassification" if sample.dim() == 3 else "ForSequenceClassification"
        original.settings["config.json"] = {"architectures": [head], "num_labels": sample.shape[-1]}
    return original


def _features(tokenizer: Any, names: list[str], texts: list[Any], length: int = 64) -> Features:
    tokenizer = Tokenizer.from_str(tokenizer.to_str())
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(pad_id=tokenizer.token_to_id("<pad>") or 0)
    rows = [(it.ids, it.attention_mask, it.type_ids) for it in tokenizer.encode_batch(texts)]
    columns = dict(zip(_INPUTS, zip(*rows, strict=True), strict=True))
    return {name: torch.tensor(columns[name]) for name in names}


def _example(original: Original) -> tuple[Any, ...]:
    """With padding, or the trace would leave the mask out."""
    texts = ["A sentence to trace the model with.", "Another."]
    length = min(original.max_length, 64)
    return tuple(_features(original.tokenizer, original.inputs, texts, length).values())


def _export(original: Original, graph: Path) -> None:
    example = _example(original)
    module = original.graph or _Positional(original).eval()
    free = {0: "texts", 1: "tokens"}
    axes = dict.fromkeys(original.inputs, free)
    axes[original.output] = free if module(*example).dim() == 3 else {0: "texts"}
    torch.onnx.export(
        module,
        example,
        str(graph),
        input_names=original.inputs,
        output_names=[original.output],
        dynamic_axes=axes,
        opset_version=_OPSET,
        dynamo=False,
    )


def _differences(original: Original, graph: Path, batches: list[list[Any]]) -> Iterator[float]:
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    length = min(original.max_length, _LONGEST_PROBE)
    for texts in batches:
        texts = [text if isinstance(text, str) else tuple(text) for text in texts]
        features = _features(original.tokenizer, original.inputs, texts, length)
        expected = original.run(features).numpy()
        feeds = {port.name: features[port.name].numpy() for port in session.get_inputs()}
        (found,) = session.run(None, feeds)
        if found.shape != expected.shape:
            raise ValueError(f"the graph gives the shape {found.shape}, not {expected.shape}")
        if found.ndim == 3 and "attention_mask" in features:  # nobody reads the padding's rows
            kept = features["attention_mask"].numpy() > 0
            found, expected = found[kept], expected[kept]
        difference = float(np.abs(found - expected).max())
        if not difference <= _TOLERANCE * np.abs(expected).max():
            raise ValueError(f"the graph's output differs from the original's by {difference:.2g}")
        yield difference


def convert(job: Json) -> None:
    out = Path(job["out"])
    print("loading", flush=True)
    load = {"torchscript": _torchscript, "embedding": _embedding}.get(job["runtime"], _classifier)
    original = load(job)
    original.module.eval()
    print("exporting", flush=True)
    _export(original, out / "model.onnx")
    print("comparing with the original", flush=True)
    difference = max(_differences(original, out / "model.onnx", job["probes"]))
    original.tokenizer.save(str(out / "tokenizer.json"), pretty=False)
    for name, settings in original.settings.items():
        (out / name).write_text(json.dumps(settings, sort_keys=True))
    report = {"difference": difference, "output": original.output}
    Path(job["report"]).write_text(json.dumps(report))


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the tracer warns of all that the comparison then checks
    given = json.loads(Path(sys.argv[1]).read_text())
    try:
        with torch.no_grad():
            convert(given)
    except Exception as error:
        lines = str(error).strip().splitlines() or [type(error).__name__]
        # TorchScript's errors end with their cause, and the others begin with it.
        cause = lines[-1] if "TorchScript" in lines[0] else lines[0]
        Path(given["report"]).write_text(json.dumps({"error": cause}))
        raise
