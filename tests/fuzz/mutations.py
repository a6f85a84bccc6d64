"""Strategies that damage input of a real shape, so that it gets past a parser's first check."""

import copy
import re

from hypothesis import strategies as st

_WORDS = [
    *("", " ", "\n", "\r", "\t", "\0", ",", ";", "|", '"', "'", "\\", "/", "..", ".", "_", "-"),
    *("#", "@", "*", "&a", "*a", "[", "]", "{", "}", "<", ">", ":", "=", " - ", "```", "\x1b[31m"),
    *("0", "-1", "00", "0001", "9999", "1e400", "1.5E+11", "nan", "null", "true", "9" * 5000),
    *("0001-01-01", "9999-12-31", "+23:59", "é", "e\u0301", "王", "²", "٣", "\u202e", "\ufeff"),
    *("\\ud800", "&#0;", "&#xD800;", "[" * 2000, "a/" * 400, "x" * 300, "\u0301" * 300),
]
_BYTES = [
    *(b"\0", b"\xff", b"\x80", b"\x01", b"\x0c", b"\x0e", b"\xff\xff", b"\xff" * 4, b"\0" * 4),
    *(b"\xff" * 8, b"\xff\xff\xff\x7f", b"PK\x05\x06", b"PK\x01\x02", b"\xff\xfe", b"\r\n"),
]
_VALUES = [
    *(None, True, False, 0, 1, -1, 2, 0.5, 2**31, 2**63, 10**400, 1e308, float("inf")),
    *(float("nan"), "", "1", "x" * 2000, "\ud800", "\0", "<b>*a*", [], {}, [[]], [{}], [None]),
    *([0, 2**31, 2**31, 2**31], [1] * 32, [[1], [[2]]], [[[1, 2]], [[3], [4]]], {"a": {"b": 1}}),
]


def damaged(samples, edit):
    """One of `samples`, after a few calls of `edit(sample, random)`.

    Hypothesis's own numbers lean to zero, and would seldom reach the end of a file.
    """

    def apply(random):
        sample = random.choice(samples)
        for _ in range(random.choice([1, 1, 1, 2, 2, 3, 6])):
            sample = edit(sample, random)
        return sample

    return st.randoms(use_true_random=True).map(apply)


def edit_bytes(data, random):
    """Mostly in place, since binary formats find their parts by offset."""
    at = random.randint(0, len(data))
    new = random.choice([*_BYTES, *[random.randbytes(1)] * 8])
    if random.random() < 0.8:
        return data[:at] + new + data[at + len(new) :]
    return random.choice([data[:at], data[:at] + new + data[at:], data[:at] + data[at + 8 :]])


def edit_text(text, random):
    """Replaces, adds, drops or repeats words and marks."""
    words = re.findall(r"[^\W_]+|.", text, re.DOTALL) or [""]
    at = random.randrange(len(words))
    end = at + random.choice([0, 1, 1, 1, 1, 2, 5, 40])
    new = random.choice([*[random.choice(_WORDS)] * 4, random.choice(words), ""])
    if random.random() < 0.15:
        new = "".join(words[at:end])[:200] * random.choice([2, 3, 200])
    return "".join([*words[:at], new, *words[end:]])


def edit_json(value, random):
    """Replaces, drops, wraps or repeats one value at any depth."""
    top = [copy.deepcopy(value)]
    places = list(_places(top))
    (holder, key), (other, other_key) = random.choice(places), random.choice(places)
    if holder is not top and random.random() < 0.15:
        del holder[key]
    else:
        new = [*[random.choice(_VALUES)] * 4, other[other_key], [holder[key]] * 2]
        holder[key] = copy.deepcopy(random.choice(new))
    return top[0]


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])


def edit_file(files, random):
    """Changes the text of one among several files."""
    name = random.choice(list(files))
    return files | {name: edit_text(files[name], random)}


def edit_name(files, random):
    """Changes the name of one among several files, or of a copy of it."""
    name = random.choice(list(files))
    kept = {it: files[it] for it in files if it != name or random.random() < 0.3}
    return kept | {edit_text(name, random)[:2000]: files[name]}
