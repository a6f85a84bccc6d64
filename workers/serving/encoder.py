"""What the text runtimes share: a tokenizer, and a transformer run over padded batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Encoding, Tokenizer, normalizers

from callboard.common.errors import Invalid, TooLarge
from callboard.common.text import quoted, storable
from callboard.protocol.model_specs import ModelSpec
from workers.serving.runtime import Result
from workers.serving.session import Session
from workers.serving.slices import Text, Texts
from workers.serving.tensors import DTYPES, FREE, Array

WARM_UP_TEXT = "A sentence to warm up with."

_FEEDS = ("input_ids", "attention_mask", "token_type_ids", "position_ids")
_DEFAULT_MAX_LENGTH = 512
_MOST_CHARACTERS_IN_A_TOKEN = 200

# From a batch's output and attention mask, and each of its texts' inputs, to a row for each text.
Reduce = Callable[[Array, Array, list[Texts]], Iterable[Any]]


class _Budget(NamedTuple):
    """For one batch, in tokens."""

    tokens: int  # more would not be faster, or would no longer fit in the processor's cache
    padding: int  # about what it costs to start another batch instead


def _budget(spec: ModelSpec) -> _Budget:
    if spec.get("gpus"):
        return _Budget(16_384, 2048)
    # Padding moves a sum's last bit, and rounding to 8 bits would make that a visible difference.
    return _Budget(512 * spec["threads"], 0 if "quantize" in spec else 16 * spec["threads"])


class Encoded(NamedTuple):
    """One input, as tokens."""

    given: Texts
    encodings: list[Encoding]
    truncated: list[int]  # the places in the request of the texts that were cut

    def result(self, rows: Any) -> Result:
        output = rows[0] if self.given.is_one else rows
        return Result(output, sum(map(len, self.encodings)), self.truncated)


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
        self._budget = _budget(spec)

        self._tokenizer = _load_tokenizer(folder, spec["tokenizer"])
        self._pad_id = _pad_id(self._tokenizer)
        own_length = (self._tokenizer.truncation or {}).get("max_length")
        length = spec["max_length"] or own_length or _DEFAULT_MAX_LENGTH
        self._length = length if self._width == FREE else min(length, self._width)
        self._keeps_end = spec.get("truncation_side") == "left"
        if spec.get("lowercase"):
            steps = [normalizers.Lowercase(), self._tokenizer.normalizer]
            self._tokenizer.normalizer = normalizers.Sequence([*filter(None, steps)])
        self._tokenizer.no_padding()  # many pad to a fixed length, at five times the cost
        self._tokenizer.enable_truncation(
            self._length, direction="left" if self._keeps_end else "right"
        )
        self._max_characters = self._length * _MOST_CHARACTERS_IN_A_TOKEN

    def encode(self, given: Texts, texts: Iterable[Text]) -> Encoded:
        """`texts` are the input's own, each joined to its lead."""
        encoded = Encoded(given, [], [])
        for place, text in zip(given.places or range(len(given.texts)), texts, strict=True):
            parts = (text,) if isinstance(text, str) else text
            encoded.encodings.append(encoding := self.tokenize(*parts))
            overflows = len(encoding) >= self._length and encoding.overflowing
            if overflows or max(map(len, parts)) > self._max_characters:
                if not given.truncate:
                    raise TooLarge(
                        f"text {place} (counted from 0) is over the model's limit of "
                        f'{self._length} tokens; shorten it, or set "truncate" to true'
                    )
                encoded.truncated.append(place)
        return encoded

    def tokenize(self, text: str, pair: str | None = None) -> Encoding:
        return self._tokenizer.encode(self._cut(text), None if pair is None else self._cut(pair))

    def _cut(self, text: str) -> str:
        return storable(text[self.skipped(text) :][: self._max_characters])

    def skipped(self, text: str) -> int:
        """How many characters come before the one from which the tokens' offsets count."""
        return max(0, len(text) - self._max_characters) if self._keeps_end else 0

    def run(self, inputs: Sequence[Encoded], output: str, reduce: Reduce) -> list[list[Any]]:
        """For each input, a row for each of its texts."""
        encodings = [encoding for each in inputs for encoding in each.encodings]
        owners = [each.given for each in inputs for _ in each.encodings]
        rows: list[Any] = [None] * len(encodings)
        for batch in self._batches([len(encoding) for encoding in encodings]):
            feeds = self._padded([encodings[index] for index in batch])
            taken = {
                name: feeds[name].astype(DTYPES[port.datatype], copy=False)
                for name, port in self._ports.items()
            }
            (result,) = self.session.run(taken, [output])
            result = result.astype(np.float32, copy=False)
            reduced = reduce(result, feeds["attention_mask"], [owners[index] for index in batch])
            for index, row in zip(batch, reduced, strict=True):
                rows[index] = row
        in_order = iter(rows)
        return [[next(in_order) for _ in each.encodings] for each in inputs]

    def _batches(self, lengths: list[int]) -> Iterator[list[int]]:
        """Texts of like length, so that little of the work is on padding."""
        batch: list[int] = []
        unpadded = 0
        for index in sorted(range(len(lengths)), key=lengths.__getitem__):
            length = max(lengths[index], self._width)
            if batch and (
                len(batch) == self._max_rows
                or length * (len(batch) + 1) > self._budget.tokens
                or length * len(batch) - unpadded > self._budget.padding
            ):
                yield batch
                batch, unpadded = [], 0
            batch.append(index)
            unpadded += length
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
