"""What every runtime offers to the replica's loop."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from callboard.common import limits
from callboard.common.errors import CallboardError, Invalid, PredictionFailed
from callboard.common.text import cut_middle
from callboard.formats.models import layout
from callboard.protocol.model_specs import ModelSpec
from workers.serving import masking
from workers.serving.model_code import Unfit, place_of, print_from_own_code

if TYPE_CHECKING:  # a Python model's replica does without numpy
    from workers.serving.tensors import Signature, Tensors


class AlreadyLogged(PredictionFailed):
    """The model's own process raised an error, and has printed its traceback."""


class Result(NamedTuple):
    output: Any
    tokens: int = 0
    truncated: list[int] | None = None  # from a text model, the places of the texts that it cut


class Runtime(ABC):
    """The constructor loads the model and warms it up."""

    batches = False  # whether `run` is faster with several inputs than with each in turn

    @abstractmethod
    def from_json(self, payload: Any) -> Any:
        """A request's input, checked and in the form that `run` takes."""

    @abstractmethod
    def run(self, inputs: Sequence[Any]) -> list[Result]:
        """A result for each input, in order."""

    def check_health(self) -> None:  # noqa: B027
        """Raises if the model should get no more requests. A graph keeps no state to go bad."""

    def signature(self) -> "Signature":
        raise Invalid("a Python model takes JSON, not tensors; call it through /api/v2")

    def signature_for(self, inputs: Collection[str]) -> "Signature":
        """The one that a request with these inputs must fit."""
        return self.signature()

    def from_tensors(self, tensors: "Tensors") -> Any:
        """As `from_json`, for tensors that fit the signature."""
        return tensors

    def to_tensors(self, output: Any) -> "Tensors":
        return dict(output)


def load(spec: ModelSpec, folder: Path, python: str | None = None) -> Runtime:
    """Imports only what this runtime needs."""
    match spec["runtime"]:
        case layout.Runtime.PYTHON:
            from workers.serving.python import PythonModel

            return PythonModel(spec, folder, python)
        case layout.Runtime.ONNX:
            from workers.serving.graph import Graph

            return Graph(spec, folder)
        case layout.Runtime.EMBEDDING:
            from workers.serving.embedding import Embedding

            return Embedding(spec, folder)
        case layout.Runtime.CROSS_ENCODER:
            from workers.serving.cross_encoder import CrossEncoder

            return CrossEncoder(spec, folder)
        case layout.Runtime.TEXT_CLASSIFICATION:
            from workers.serving.classification import TextClassifier

            return TextClassifier(spec, folder)
        case layout.Runtime.TOKEN_CLASSIFICATION:
            from workers.serving.classification import TokenClassifier

            return TokenClassifier(spec, folder)
    raise Invalid(f"this worker's release has no runtime '{spec['runtime']}'; upgrade it")


def print_traceback(error: BaseException) -> None:
    if not isinstance(error, AlreadyLogged):
        print_from_own_code(error)


def explain(error: BaseException) -> str:
    """One line: `KeyError: 'text' (model.py, line 7)`."""
    text = " ".join(masking.of_this_process.hide(str(error)).split())
    if not isinstance(error, CallboardError | Unfit):
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    return " ".join(cut_middle(text, limits.TEXT_LENGTH - 100).split()) + place_of(error)
