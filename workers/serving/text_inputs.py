"""Reading a text model's JSON input: its texts, and the options that come with them."""

from collections.abc import Sequence
from typing import Any

from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.errors import Invalid, TooLarge
from workers.serving.slices import Text, Texts

TEXT_KEYS = ("text", "texts", "input", "inputs", "text_docs", "sentences")
EXPECTED = 'a string, a list of strings, {"text": "..."} or {"texts": ["...", "..."]}'


def read(payload: Any, *, pairs: bool = False) -> Texts:
    """With `pairs`, a list may also hold lists of two texts."""
    options = options_of(payload)
    given = sole_value(payload, TEXT_KEYS) if isinstance(payload, dict) else payload
    is_one = isinstance(given, str)
    if pairs and is_one and options.get("text_pair") is not None:
        given = [given, options["text_pair"]]
    texts = checked_texts([given] if is_one else given, EXPECTED, pairs=pairs)
    return Texts(texts, is_one=is_one, truncate=flag(options, "truncate", default=True))


def options_of(payload: Any) -> Json:
    return payload if isinstance(payload, dict) else {}


def checked_texts(texts: Any, expected: str, *, pairs: bool = False) -> list[Text]:
    def is_text(it: Any) -> bool:
        is_pair = pairs and isinstance(it, list) and list(map(type, it)) == [str, str]
        return is_pair or isinstance(it, str)

    if not isinstance(texts, list) or not all(map(is_text, texts)):
        raise Invalid(f"the input must be {expected}")
    if len(texts) > limits.PREDICT_TEXTS:
        raise TooLarge(f"the input has {len(texts)} texts; the limit is {limits.PREDICT_TEXTS}")
    return [text if isinstance(text, str) else (text[0], text[1]) for text in texts]


def sole_value(payload: Json, names: Sequence[str]) -> Any:
    """The value under whichever one of `names` is there; `None` if none is, or several are."""
    found = [payload[name] for name in names if name in payload]
    return found[0] if len(found) == 1 else None


def flag(options: Json, name: str, *, default: bool) -> bool:
    if (given := options.get(name)) is None:
        return default
    if not isinstance(given, bool):
        raise Invalid(f'"{name}" must be true or false')
    return given


def choice(options: Json, name: str, allowed: Sequence[str]) -> str | None:
    given: str | None = options.get(name)
    if given is not None and given not in allowed:
        *others, last = (f'"{each}"' for each in allowed)
        raise Invalid(f'"{name}" must be {", ".join(others)} or {last}')
    return given
