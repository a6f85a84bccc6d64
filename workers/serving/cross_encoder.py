"""ONNX cross-encoders: a score for how well each text answers a query."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from callboard.common.errors import Invalid
from callboard.protocol.model_specs import ModelSpec
from workers.serving.encoder import WARM_UP_TEXT, Encoder
from workers.serving.runtime import Result, Runtime
from workers.serving.slices import Texts
from workers.serving.tensors import FREE, Array, Port, Signature, Tensors
from workers.serving.text_inputs import checked_texts, flag, options_of, sole_value

_EXPECTED = '{"query": "...", "texts": ["...", "..."]}'


class CrossEncoder(Runtime):
    batches = True

    def __init__(self, spec: ModelSpec, folder: Path) -> None:
        self._encoder = Encoder(spec, folder)
        self.run([self.from_json({"query": WARM_UP_TEXT, "texts": [WARM_UP_TEXT]})])

    def signature(self) -> Signature:
        inputs = [Port("query", "BYTES", [1]), Port("text", "BYTES", [FREE])]
        return Signature(inputs, [Port("score", "FP32", [FREE])])

    def from_json(self, payload: Any) -> Texts:
        named = options_of(payload)
        (query,) = checked_texts([sole_value(named, ("query", "query_text"))], _EXPECTED)
        texts = sole_value(named, ("texts", "text", "documents", "text_docs"))
        texts = checked_texts([texts] if isinstance(texts, str) else texts, _EXPECTED)
        return Texts(texts, str(query), truncate=flag(named, "truncate", default=True))

    def from_tensors(self, tensors: Tensors) -> Texts:
        return self.from_json({"query": tensors["query"][0], "texts": tensors["text"].tolist()})

    def to_tensors(self, output: Array) -> Tensors:
        return {"score": output}

    def run(self, inputs: Sequence[Texts]) -> list[Result]:
        encoder = self._encoder
        encoded = [encoder.encode(it, ((it.lead, str(text)) for text in it.texts)) for it in inputs]
        groups = encoder.run(encoded, encoder.session.output_names[0], _scores)
        return [
            each.result(np.array(scores, np.float32))
            for each, scores in zip(encoded, groups, strict=True)
        ]


def _scores(logits: Array, mask: Array, _: list[Texts]) -> Array:
    if logits.size != len(mask):
        raise Invalid(
            f"the graph's output has the shape {list(logits.shape)}; a cross-encoder's has one "
            "score for each pair"
        )
    return logits.reshape(-1)
