"""Keeps the values of a model's variables out of its log and its errors."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import IO
from urllib.parse import quote, quote_plus

from callboard.common import limits

HIDDEN = "***"


class Mask:
    def __init__(self, values: Iterable[str] = ()) -> None:
        forms = {form for value in values for form in _forms(value)}
        longest_first = sorted(forms, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first))) if forms else None
        self._longest = max(map(len, forms), default=0)

    def hide(self, text: str) -> str:
        return self._pattern.sub(HIDDEN, text) if self._pattern else text

    def lines_of(self, stream: IO[str]) -> Iterator[str]:
        """Each ends with a line break. A long one is cut, and never inside a value."""
        limit = limits.REPLICA_LOG_LINE_CHARACTERS
        while line := stream.readline(limit + self._longest + 1):
            text = line.removesuffix("\n")
            if len(text) > limit:
                values = self._pattern.finditer(text) if self._pattern else ()
                end = max([limit, *(value.end() for value in values if value.start() < limit)])
                text = text[:end] + " [callboard: the rest of this line was left out]"
                while line and not line.endswith("\n"):
                    line = stream.readline(limit)
            yield self.hide(text) + "\n"


def _forms(value: str) -> set[str]:
    """As errors and logs commonly spell it. Hiding a value such as `1` would garble them."""
    if len(value) < limits.MODEL_SECRET_CHARACTERS:
        return set()
    lines = {line.strip() for line in value.splitlines()}
    escaped = {repr(value)[1:-1], repr(value.encode())[2:-1], json.dumps(value)[1:-1]}
    forms = {value, *lines, *escaped, quote(value), quote_plus(value)}
    return {form for form in forms if len(form) >= limits.MODEL_SECRET_CHARACTERS}


# A replica's process runs one model, and sets this before it loads it.
of_this_process = Mask()
