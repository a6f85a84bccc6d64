"""What the other protocols' routes share: a call of a model, and the headers that tell of it."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import NamedTuple

from flask import Response, after_this_request, request

from callboard.common.documents import Json
from callboard.common.errors import Invalid
from callboard.formats.models.layout import Runtime
from callboard.predictions import outputs
from callboard.predictions.outputs import Vector
from callboard.predictions.predictor import Prediction
from callboard.protocol import prediction_wire as wire
from callboard.protocol.model_specs import ModelSpec
from callboard.protocol.prediction_wire import Form
from web import hang_ups
from web.context import services

VERSION_HEADER = "Callboard-Model-Version"
TRUNCATED_HEADER = "Callboard-Truncated-Texts"

EMBEDDERS = (Runtime.EMBEDDING, Runtime.PYTHON)
RANKERS = (Runtime.CROSS_ENCODER, Runtime.PYTHON)


class Rank(NamedTuple):
    place: int  # of the text, in the request
    score: float


class ModelCall:
    """One prediction. Making it checks the token's limits, and counts towards its rate."""

    def __init__(self, token: str, name: str, version: int | None = None) -> None:
        self._predictor = services().predictor
        self._name, self._version = name, version
        self._predictor.admit_call(token, name)

    def checking(self) -> AbstractContextManager[None]:
        """Around a route's own checks, so that the model's figures count its refusals."""
        return self._predictor.counting_refusals(self._name)

    def spec(self, runtimes: Collection[str]) -> ModelSpec:
        return self._predictor.spec(self._name, runtimes, self._version)

    def predict(self, body: bytes, form: Form = Form.JSON) -> Prediction:
        gone = hang_ups.watch(request.environ)
        found = self._predictor.predict(
            self._name, body, form=form, version=self._version, caller_has_gone=gone
        )

        @after_this_request
        def describe(response: Response) -> Response:
            response.headers[VERSION_HEADER] = str(found.version)
            if found.truncated is not None:
                response.headers[TRUNCATED_HEADER] = str(len(found.truncated))
            return response

        return found

    def embed(
        self, texts: list[str], options: Json, dimensions: int | None = None
    ) -> tuple[list[Vector], Prediction]:
        """A Python model is always sent a bare list, so it can be given no `options`."""
        asked = _asked(options)
        with self.checking():
            self._spec_that_takes(asked, EMBEDDERS)
        found = self.predict(wire.dumps({"texts": texts, **asked} if asked else texts))
        vectors = outputs.vectors(found.body, len(texts))
        if dimensions not in (None, size := len(vectors[0])):
            raise Invalid(f"dimensions: This model's vectors have {size}, and are not cut.")
        return vectors, found

    def rank(
        self, query: str, texts: list[str], options: Json, *, raw: bool = False
    ) -> tuple[list[Rank], Prediction]:
        """The best first. A cross-encoder's scores are put between 0 and 1, unless `raw`."""
        asked = _asked(options)
        with self.checking():
            spec = self._spec_that_takes(asked, RANKERS)
        found = self.predict(wire.dumps({"query": query, "texts": texts, **asked}))
        scores = outputs.scores(found.body, len(texts))
        # Before the sigmoid, which makes large scores equal.
        order = sorted(range(len(texts)), key=lambda place: -scores[place])
        if not raw and spec["runtime"] != Runtime.PYTHON:
            scores = list(map(outputs.sigmoid, scores))
        return [Rank(place, scores[place]) for place in order], found

    def _spec_that_takes(self, options: Json, runtimes: Collection[str]) -> ModelSpec:
        spec = self.spec(runtimes)
        if not options:
            return spec
        if spec["runtime"] == Runtime.PYTHON:
            raise Invalid(f"a Python model is sent only the texts, so it takes no {min(options)}")
        return self.spec([spec["runtime"]])  # nor may an older version that still answers be one


def _asked(options: Json) -> Json:
    """Without those that ask for what a model does anyway."""
    return {
        name: value
        for name, value in options.items()
        if value is not None and (name, value) != ("truncate", True)
    }
