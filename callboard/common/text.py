"""Users' names and text, made safe to store and to quote."""

import hashlib
import re
import unicodedata
from collections.abc import Collection

from callboard.common import limits
from callboard.common.errors import Invalid

NAME_PATTERN = r"\w[-\w.]*|-[-\w]*"
_NAME = re.compile(NAME_PATTERN)
_MOST_LISTED = 20
_CONTROLS = re.compile(r"(\x1b\[[0-9;]*m|[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069])+")
_ACCENTS = re.compile("[\u0300-\u036f]")
# Letters that Unicode does not take apart, as people type them on a keyboard that lacks them.
_PLAIN_LETTERS = str.maketrans(
    {
        "ø": "o",
        "ł": "l",
        "đ": "d",
        "ð": "d",
        "ħ": "h",
        "\u0131": "i",
        "æ": "ae",
        "œ": "oe",
        "þ": "th",
    }
)


def checked_name(what: str, name: str) -> str:
    """The name of a course, assignment, worker or model, fit for a path, a key and a queue."""
    if len(name) > limits.NAME_LENGTH or not _NAME.fullmatch(name):
        raise Invalid(
            f"{what} {quoted(name)} must be 1 to {limits.NAME_LENGTH} letters, digits, "
            "'-', '_' or '.', and can't start with '.'"
        )
    return name


def quoted(text: str) -> str:
    """Someone's text inside a one-line message."""
    return repr(text if len(text) <= 80 else text[:79] + "…")


def listed(names: Collection[str]) -> str:
    """Some people's or things' names inside a one-line message."""
    shown = ", ".join(map(quoted, sorted(names)[:_MOST_LISTED]))
    return f"{shown} and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else shown


def one_line(name: str) -> str:
    """A name without line breaks, colours, changes of direction or other control characters."""
    return _CONTROLS.sub(" ", name).strip()


def folded(text: str) -> str:
    """The form in which ids are compared: `CY`, `cy` and ` Cy` are one."""
    return unicodedata.normalize("NFKC", text).casefold().strip()


def is_same_account(one: str, other: str) -> bool:
    """Only ASCII's case is ignored, since `folded` makes one of different logins and addresses."""
    return one.encode().lower() == other.encode().lower()


def letters(text: str) -> str:
    """Letters, digits and the vowel signs of Indic scripts, which `\\w` leaves out."""
    return "".join(char for char in folded(text) if unicodedata.category(char)[0] in "LMN")


def unaccented(text: str) -> str:
    return _ACCENTS.sub("", unicodedata.normalize("NFD", letters(text))).translate(_PLAIN_LETTERS)


def search_words(text: str) -> list[str]:
    """`O'Brien, Zoë` is `obrien` and `zoe`."""
    return list(filter(None, map(unaccented, text.replace(",", " ").split())))


def file_stem(name: str, taken: set[str]) -> str:
    """A name that is safe for a file. No two share one, even where the file system ignores case."""
    stem = re.sub(r"[^-\w.@]+", "_", name).lstrip(".-")[:50]
    if stem != name or stem.casefold() in taken:
        stem += "-" + hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    taken.add(stem.casefold())
    return stem


def storable(text: str) -> str:
    """The text with lone surrogates replaced: JSON can carry them, UTF-8 and MongoDB can't."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def cut_middle(text: str, max_bytes: int) -> str:
    """Storable text of at most `max_bytes`. Both ends stay: verdicts are printed last."""
    data = text.encode("utf-8", "replace")
    if len(data) <= max_bytes:
        return data.decode()
    keep = max(0, max_bytes - len(cut_mark(len(data)))) // 2
    head, tail = data[:keep], data[len(data) - keep :]
    mark = cut_mark(len(data) - 2 * keep)
    return head.decode(errors="ignore") + mark + tail.decode(errors="ignore")


def cut_mark(dropped_bytes: int) -> str:
    return f"\n[... callboard cut {dropped_bytes} bytes here ...]\n"
