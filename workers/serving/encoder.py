"""What the text runtimes share: a tokenizer, and a transformer run over padded batches."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Encoding, Tokenizer

from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.errors import Invalid, TooLarge
from callboard.common.text import quoted, storable
from callboard.protocol.model_specs import ModelSpec
from workers.serving.session import Session
from workers.serving.tensors import DTYPES, FREE, Array

WARM_UP_TEXT = "A sentence to warm up with."

_FEEDS = ("input_ids", "attention_mask", "token_type_ids", "position_ids")
_DEFAULT_MAX_LENGTH = 512
_BATCH_TOKENS = 4096  # bounds a batch's memory; larger ones are no faster on a CPU
_PADDING_ALLOWED = 8
_MOST_CHARACTERS_IN_A_TOKEN = 200

Reduce = Callable[[Array, Array], Array]  # a batch's output and attention mask, to a row for each


class Encoder:
    def __init__(self, spec: ModelSpec, folder: Path) -> None:
        self.session = Session(spec, folder)
        self._ports = {port.name: port for port in self.session.inputs}
        if "input_ids" not in self._ports or not set(self._ports) <= set(_FEEDS):
            raise Invalid(
                f"the graph takes {list(self._ports)}, and a text model's takes only "
                f"{list(_FEEDS)}; add it with the runtime 'onnx'"
            )
        rows, self._width = self._ports["input_ids"].shape or (FREE, FREE)
        can_pad = rows == FREE and "attention_mask" in self._ports
        self._max_rows = spec["max_batch"] if can_pad else 1

        self._tokenizer = _load_tokenizer(folder, spec["tokenizer"])
        self._pad_id = _pad_id(self._tokenizer)
        own_length = (self._tokenizer.truncation or {}).get("max_length")
        length = spec["max_length"] or own_length or _DEFAULT_MAX_LENGTH
        length = length if self._width == FREE else min(length, self._width)
        self._tokenizer.no_padding()  # many pad to a fixed length, at five times the cost
        self._tokenizer.enable_truncation(length)
        self._max_characters = length * _MOST_CHARACTERS_IN_A_TOKEN

    def tokenize(self, text: str, pair: str | None = None) -> Encoding:
        return self._tokenizer.encode(self._cut(text), None if pair is None else self._cut(pair))

    def _cut(self, text: str) -> str:
        return storable(text[: self._max_characters])

    def run(self, groups: Sequence[list[Encoding]], output: str, reduce: Reduce) -> list[Array]:
        """For each group of encodings, an array with a row for each."""
        encodings = [encoding for group in groups for encoding in group]
        rows: list[Any] = [None] * len(encodings)
        for batch in self._batches([len(encoding) for encoding in encodings]):
            feeds = self._padded([encodings[index] for index in batch])
            taken = {
                name: feeds[name].astype(DTYPES[port.datatype], copy=False)
                for name, port in self._ports.items()
            }
            (result,) = self.session.run(taken, [output])
            reduced = reduce(result.astype(np.float32, copy=False), feeds["attention_mask"])
            for index, row in zip(batch, reduced, strict=True):
                rows[index] = row
        in_order = iter(rows)
        return [np.array([next(in_order) for _ in group], np.float32) for group in groups]

    def _batches(self, lengths: list[int]) -> Iterator[list[int]]:
        """Texts of like length, so that little of the work is on padding."""
        batch: list[int] = []
        for index in sorted(range(len(lengths)), key=lengths.__getitem__):
            if batch and (
                len(batch) == self._max_rows
                or lengths[index] * (len(batch) + 1) > _BATCH_TOKENS
                or lengths[index] > lengths[batch[0]] * 1.5 + _PADDING_ALLOWED
            ):
                yield batch
                batch = []
            batch.append(index)
        if batch:
            yield batch

    def _padded(self, encodings: list[Encoding]) -> dict[str, Array]:
        shape = (len(encodings), max(1, self._width, *map(len, encodings)))
        ids = np.full(shape, self._pad_id, np.int64)
        mask, types = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
        for row, encoding in enumerate(encodings):
            ids[row, : len(encoding)] = encoding.ids
            types[row, : len(encoding)] = encoding.type_ids
            mask[row, : len(encoding)] = 1
        positions = mask * np.arange(shape[1])
        return dict(zip(_FEEDS, (ids, mask, types, positions), strict=True))


def _load_tokenizer(folder: Path, name: str) -> Tokenizer:
    try:
        return Tokenizer.from_str((folder / name).read_text("utf-8-sig"))
    except Exception as error:  # tokenizers raises nothing narrower
        raise Invalid(f"{quoted(name)} is corrupt: {error}") from None


def _pad_id(tokenizer: Tokenizer) -> int:
    if tokenizer.padding:
        return int(tokenizer.padding["pad_id"])
    return int(tokenizer.token_to_id("<pad>") or tokenizer.token_to_id("[PAD]") or 0)


def checked_texts(texts: Any, expected: str) -> list[str]:
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise Invalid(f"the input must be {expected}")
    if len(texts) > limits.PREDICT_TEXTS:
        raise TooLarge(f"the input has {len(texts)} texts; the limit is {limits.PREDICT_TEXTS}")
    return texts


def sole_value(payload: Json, names: Sequence[str]) -> Any:
    """The value under whichever one of `names` is there; `None` if none is, or several are."""
    found = [payload[name] for name in names if name in payload]
    return found[0] if len(found) == 1 else None
