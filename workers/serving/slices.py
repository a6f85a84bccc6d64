"""A request with much text runs a slice at a time, so that others can be served in between."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from callboard.common import limits
from workers.serving.runtime import Result, Runtime

_CHARACTERS_FOR_MARKS = 16  # what a text costs however short it is

Text = str | tuple[str, str]


class Texts(NamedTuple):
    """The input of a runtime that gives one row of output for each text."""

    texts: list[Text]
    lead: str = ""  # goes with each text: a prefix, or a query
    is_one: bool = False  # a lone string, which is answered with a lone row
    truncate: bool = True  # whether a text over the limit is cut, or else refused
    style: str = ""  # which of the runtime's forms of output is wanted
    places: Sequence[int] = ()  # of a slice's texts in their request


def is_large(given: Any) -> bool:
    if not isinstance(given, Texts) or len(given.texts) < 2:
        return False
    return sum(_cost(given, text) for text in given.texts) > limits.PREDICT_SLICE_CHARACTERS


class Slices:
    def __init__(self, given: Texts) -> None:
        self._given = given
        self._left = list(_cut(given))
        self._rows: list[Any] = [None] * len(given.texts)
        self._tokens = 0
        self._truncated: list[int] = []

    def __len__(self) -> int:
        """How many have yet to run."""
        return len(self._left)

    def run_next(self, runtime: Runtime) -> None:
        places = self._left.pop()
        texts = [self._given.texts[place] for place in places]
        (result,) = runtime.run([self._given._replace(texts=texts, places=places)])
        self._tokens += result.tokens
        self._truncated += result.truncated or []
        for place, row in zip(places, result.output, strict=True):
            self._rows[place] = row

    def result(self) -> Result:
        import numpy as np  # a Python model's replica does without it

        rows = self._rows if isinstance(self._rows[0], list) else np.array(self._rows)
        return Result(rows, self._tokens, sorted(self._truncated))


def _cut(given: Texts) -> Iterator[list[int]]:
    """The places of each slice's texts. They are of like length, so that little is padded."""
    places: list[int] = []
    size = 0
    for place, text in sorted(enumerate(given.texts), key=lambda item: _length(item[1])):
        if places and size + _cost(given, text) > limits.PREDICT_SLICE_CHARACTERS:
            yield places
            places, size = [], 0
        places.append(place)
        size += _cost(given, text)
    yield places


def _cost(given: Texts, text: Text) -> int:
    return len(given.lead) + _length(text) + _CHARACTERS_FOR_MARKS


def _length(text: Text) -> int:
    return len(text) if isinstance(text, str) else sum(map(len, text))
