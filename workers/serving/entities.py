"""From a label for each token to the entities in a text, by transformers' strategies."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from tokenizers import Encoding

from callboard.common.documents import Json
from callboard.common.text import storable
from workers.serving.tensors import Array

STRATEGIES = ("simple", "first", "average", "max", "none")

_OUTSIDE = "O"


class Span(NamedTuple):
    """A token, or a whole word."""

    place: int  # of its first token, counting the tokenizer's own marks
    word: int
    start: int  # in characters
    end: int
    scores: Array  # for each label

    @property
    def best(self) -> int:
        return int(self.scores.argmax())


def tokens(encoding: Encoding, scores: Array, offset: int) -> list[Span]:
    """Those of the text itself, without the marks that the tokenizer adds."""
    placed = zip(encoding.word_ids, encoding.offsets, strict=True)
    return [
        Span(place, word, offset + start, offset + end, scores[place])
        for place, (word, (start, end)) in enumerate(placed)
        if word is not None
    ]


def find(text: str, spans: list[Span], labels: Sequence[str], strategy: str) -> list[Json]:
    if strategy == "none":
        return [
            {"entity": label, "index": span.place, **_described(text, [span])}
            for span in spans
            if (label := labels[span.best]) != _OUTSIDE
        ]
    if strategy != "simple":
        spans = [_word(list(parts), strategy) for _, parts in groupby(spans, lambda it: it.word)]
    return [
        {"entity_group": kind, **_described(text, run)}
        for kind, run in _runs(spans, labels)
        if kind != _OUTSIDE
    ]


def _word(parts: list[Span], strategy: str) -> Span:
    scores = parts[0].scores
    if strategy == "average":
        scores = np.mean([part.scores for part in parts], axis=0)
    elif strategy == "max":
        scores = max((part.scores for part in parts), key=np.max)
    return parts[0]._replace(end=parts[-1].end, scores=scores)


def _runs(spans: list[Span], labels: Sequence[str]) -> Iterator[tuple[str, list[Span]]]:
    """Neighbours of one kind: `B-PER` begins a person, and `I-PER` or `PER` goes on with one."""
    run: list[Span] = []
    run_kind = ""
    for span in spans:
        label = labels[span.best]
        kind = label[2:] if label.startswith(("B-", "I-")) else label
        if run and (kind != run_kind or label.startswith("B-")):
            yield run_kind, run
            run = []
        run.append(span)
        run_kind = kind
    if run:
        yield run_kind, run


def _described(text: str, run: list[Span]) -> Json:
    start, end = run[0].start, run[-1].end
    score = np.mean([span.scores.max() for span in run])
    return {"score": score, "word": storable(text[start:end]).strip(), "start": start, "end": end}
