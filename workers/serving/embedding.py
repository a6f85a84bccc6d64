"""ONNX text embedding: a vector for each text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from callboard.common.errors import Invalid, PredictionFailed
from callboard.formats.models import pooling
from callboard.protocol.model_specs import ModelSpec
from workers.serving import text_inputs
from workers.serving.encoder import WARM_UP_TEXT, Encoder
from workers.serving.runtime import Result, Runtime
from workers.serving.slices import Texts
from workers.serving.tensors import FREE, Array, Port, Signature, Tensors

_KINDS = ("query", "passage")


class Embedding(Runtime):
    batches = True

    def __init__(self, spec: ModelSpec, folder: Path) -> None:
        self._spec = spec
        self._prefixes = {"query": spec["query_prefix"], "passage": spec["passage_prefix"]}
        self._prompts = {"document": spec["passage_prefix"], **self._prefixes}
        self._prompts |= spec.get("prompts", {})
        self._encoder = Encoder(spec, folder)
        self._output = pooling.output_to_pool(self._encoder.session.output_names, spec["pooling"])
        (result,) = self.run([self.from_json(WARM_UP_TEXT)])
        if not np.isfinite(result.output).all():
            raise PredictionFailed("the warm-up gave a vector with NaN or infinity in it")
        self._size = len(result.output)

    def signature(self) -> Signature:
        vectors = Port("embedding", "FP32", [FREE, self._size])
        return Signature([Port("text", "BYTES", [FREE])], [vectors])

    def from_json(self, payload: Any) -> Texts:
        options = text_inputs.options_of(payload)
        kind = text_inputs.choice(options, "kind", _KINDS)
        name = text_inputs.choice(options, "prompt_name", list(self._prompts))
        if kind and name:
            raise Invalid('give "kind" or "prompt_name", not both')
        default = self._spec.get("default_prefix", "")
        prefix = self._prefixes[kind] if kind else self._prompts[name] if name else default
        return text_inputs.read(payload)._replace(lead=prefix)

    def from_tensors(self, tensors: Tensors) -> Texts:
        return self.from_json(tensors["text"].tolist())

    def to_tensors(self, output: Array) -> Tensors:
        return {"embedding": output.reshape(-1, self._size)}

    def run(self, inputs: Sequence[Texts]) -> list[Result]:
        encoder = self._encoder
        encoded = [encoder.encode(it, (f"{it.lead}{text}" for text in it.texts)) for it in inputs]
        groups = encoder.run(encoded, self._output, self._vectors)
        return [
            each.result(np.array(vectors, np.float32))
            for each, vectors in zip(encoded, groups, strict=True)
        ]

    def _vectors(self, output: Array, mask: Array, owners: list[Texts]) -> Array:
        mode = self._spec["pooling"]
        if output.ndim == 3 and mode != "none":
            if self._spec.get("skip_prompt"):
                mask = self._without_prompts(mask, owners)
            output = pooling.pool(mode, output, mask)
        if output.ndim != 2:
            raise Invalid(
                f"the graph's output '{self._output}' has the shape {list(output.shape)}, which "
                f"the pooling '{mode}' can't make into one vector for each text"
            )
        return pooling.normalized(output) if self._spec["normalize"] else output

    def _without_prompts(self, mask: Array, owners: list[Texts]) -> Array:
        mask = mask.copy()
        for row, given in zip(mask, owners, strict=True):
            if given.lead:
                prompt = self._encoder.tokenize(given.lead)
                row[: len(prompt) - sum(prompt.special_tokens_mask[-1:])] = 0
        return mask
