"""ONNX text embedding: a vector for each text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from callboard.common.errors import Invalid, PredictionFailed
from callboard.protocol.model_specs import ModelSpec
from workers.serving import pooling
from workers.serving.encoder import WARM_UP_TEXT, Encoder, checked_texts, sole_value
from workers.serving.runtime import Result, Runtime
from workers.serving.slices import Texts
from workers.serving.tensors import FREE, Array, Port, Signature, Tensors

_TEXT_KEYS = ("text", "texts", "input", "inputs", "text_docs", "sentences")
_EXPECTED = 'a string, a list of strings, {"text": "..."} or {"texts": ["...", "..."]}'


class Embedding(Runtime):
    batches = True

    def __init__(self, spec: ModelSpec, folder: Path) -> None:
        self._spec = spec
        self._prefixes = {"query": spec["query_prefix"], "passage": spec["passage_prefix"]}
        self._encoder = Encoder(spec, folder)
        self._output = _output_to_pool(self._encoder.session.output_names, spec["pooling"])
        (result,) = self.run([self.from_json(WARM_UP_TEXT)])
        if not np.isfinite(result.output).all():
            raise PredictionFailed("the warm-up gave a vector with NaN or infinity in it")
        self._size = len(result.output)

    def signature(self) -> Signature:
        vectors = Port("embedding", "FP32", [FREE, self._size])
        return Signature([Port("text", "BYTES", [FREE])], [vectors])

    def from_json(self, payload: Any) -> Texts:
        prefix = ""
        if isinstance(payload, dict):
            if (kind := payload.get("kind")) not in (None, "query", "passage"):
                raise Invalid('"kind" must be "query" or "passage"')
            prefix = self._prefixes[kind] if kind else ""
            payload = sole_value(payload, _TEXT_KEYS)
        is_one = isinstance(payload, str)
        texts = checked_texts([payload] if is_one else payload, _EXPECTED)
        return Texts(texts, prefix, is_one)

    def from_tensors(self, tensors: Tensors) -> Texts:
        return self.from_json(tensors["text"].tolist())

    def to_tensors(self, output: Array) -> Tensors:
        return {"embedding": output.reshape(-1, self._size)}

    def run(self, inputs: Sequence[Texts]) -> list[Result]:
        encoded = [[self._encoder.tokenize(it.lead + text) for text in it.texts] for it in inputs]
        groups = self._encoder.run(encoded, self._output, self._vectors)
        return [
            Result(vectors[0] if texts.is_one else vectors, sum(map(len, encodings)))
            for texts, encodings, vectors in zip(inputs, encoded, groups, strict=True)
        ]

    def _vectors(self, output: Array, mask: Array) -> Array:
        mode = self._spec["pooling"]
        if output.ndim == 3 and mode != "none":
            output = pooling.pool(mode, output, mask)
        if output.ndim != 2:
            raise Invalid(
                f"the graph's output '{self._output}' has the shape {list(output.shape)}, which "
                f"the pooling '{mode}' can't make into one vector for each text"
            )
        return pooling.normalized(output) if self._spec["normalize"] else output


def _output_to_pool(names: list[str], mode: str) -> str:
    """Without pooling, the graph's own pooled output: by its usual name, or else its second."""
    if mode != "none":
        return names[0]
    return "sentence_embedding" if "sentence_embedding" in names else names[:2][-1]
