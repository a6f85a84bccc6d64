"""ONNX classifiers: labels for each text, or for the words in it, as transformers' pipelines."""

import json
from abc import abstractmethod
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from callboard.common.documents import Json
from callboard.common.errors import Invalid
from callboard.protocol import prediction_wire as wire
from callboard.protocol.model_specs import ModelSpec
from workers.serving import entities, text_inputs
from workers.serving.encoder import WARM_UP_TEXT, Encoded, Encoder
from workers.serving.graph import Graph
from workers.serving.runtime import Result, Runtime
from workers.serving.slices import Texts
from workers.serving.tensors import FREE, Array, Port, Signature, Tensors


class _Classifier(Runtime):
    """It also takes its graph's own tensors, for callers that tokenize for themselves."""

    batches = True
    _output: str  # the name of the tensor that has each text's answer, as JSON
    _dimensions: int  # of the graph's output, whose last is the labels'

    def __init__(self, spec: ModelSpec, folder: Path) -> None:
        self._config: Json = (
            json.loads((folder / spec["config"]).read_bytes()) if "config" in spec else {}
        )
        self._encoder = Encoder(spec, folder)
        self._graph = Graph(spec, folder, self._encoder.session)
        self._labels: list[str] = []
        self.run([self.from_json(WARM_UP_TEXT)])

    @abstractmethod
    def _read(self, payload: Any) -> Texts: ...

    @abstractmethod
    def _answers(self, encoded: Encoded, logits: list[Array]) -> list[list[Json]]:
        """One for each text."""

    def signature(self) -> Signature:
        return Signature([Port("text", "BYTES", [FREE])], [Port(self._output, "BYTES", [FREE])])

    def signature_for(self, inputs: Collection[str]) -> Signature:
        return self._graph.signature() if "input_ids" in inputs else self.signature()

    def from_json(self, payload: Any) -> Texts | Tensors:
        named = text_inputs.options_of(payload)
        if "input_ids" in named or isinstance(named.get("inputs"), dict):
            return self._graph.from_json(payload)
        return self._read(payload)

    def from_tensors(self, tensors: Tensors) -> Texts | Tensors:
        return tensors if "input_ids" in tensors else self._read(tensors["text"].tolist())

    def to_tensors(self, output: Any) -> Tensors:
        if isinstance(output, dict):
            return output
        return {self._output: np.array([wire.dumps(row).decode() for row in output], object)}

    def run(self, inputs: Sequence[Texts | Tensors]) -> list[Result]:
        encoded = [self._encoder.encode(it, it.texts) for it in inputs if isinstance(it, Texts)]
        groups = self._encoder.run(encoded, self._encoder.session.output_names[0], self._logits)
        of_texts = (
            each.result(self._answers(each, logits))
            for each, logits in zip(encoded, groups, strict=True)
        )
        return [
            next(of_texts) if isinstance(it, Texts) else self._graph.run([it])[0] for it in inputs
        ]

    def _logits(self, output: Array, *_: object) -> Array:
        if not self._labels and output.ndim:
            names = self._config.get("id2label") or {}
            count = len(names) or output.shape[-1]
            self._labels = [str(names.get(str(n), f"LABEL_{n}")) for n in range(count)]
        if output.ndim != self._dimensions or output.shape[-1] != len(self._labels):
            raise Invalid(
                f"the graph's output has the shape {list(output.shape)}; this classifier's must "
                f"have {self._dimensions} axes, with its {len(self._labels)} labels in the last"
            )
        return output


class TextClassifier(_Classifier):
    _output = "labels"
    _dimensions = 2

    def _read(self, payload: Any) -> Texts:
        is_raw = text_inputs.flag(text_inputs.options_of(payload), "raw_scores", default=False)
        return text_inputs.read(payload, pairs=True)._replace(style="raw" if is_raw else "")

    def _answers(self, encoded: Encoded, logits: list[Array]) -> list[list[Json]]:
        rows = logits if encoded.given.style == "raw" else map(self._scores, logits)
        return [
            [{"label": self._labels[n], "score": row[n]} for n in np.argsort(-row, stable=True)]
            for row in rows
        ]

    def _scores(self, logits: Array) -> Array:
        problem = self._config.get("problem_type")
        if problem == "regression":
            return logits
        if problem == "multi_label_classification" or len(logits) == 1:
            sigmoid: Array = np.exp(-np.logaddexp(np.float32(0), -logits))
            return sigmoid
        return _softmax(logits)


class TokenClassifier(_Classifier):
    _output = "entities"
    _dimensions = 3

    def _read(self, payload: Any) -> Texts:
        options = text_inputs.options_of(payload)
        strategy = text_inputs.choice(options, "aggregation_strategy", entities.STRATEGIES)
        return text_inputs.read(payload)._replace(style=strategy or "simple")

    def _answers(self, encoded: Encoded, logits: list[Array]) -> list[list[Json]]:
        answers = []
        for text, encoding, row in zip(encoded.given.texts, encoded.encodings, logits, strict=True):
            assert isinstance(text, str)
            tokens = entities.tokens(encoding, _softmax(row), self._encoder.skipped(text))
            answers.append(entities.find(text, tokens, self._labels, encoded.given.style))
        return answers


def _softmax(logits: Array) -> Array:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    shares: Array = powers / powers.sum(axis=-1, keepdims=True)
    return shares
