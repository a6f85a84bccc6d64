"""Which files a Makefile copies or unpacks, as far as its text tells."""

import re
from collections.abc import Iterator

_ASSIGNMENT = re.compile(r"^(?:export +)?(\w+) *[:?]?= *(.*)$", re.MULTILINE)
_VARIABLE = re.compile(r"\$[({](\w+)[)}]")
_RECIPE = re.compile(r"^\t(.*)$", re.MULTILINE)
_UNPACKS = re.compile(
    r"(?:bsd)?tar|un(?:zip|rar|xz|zstd)|g(?:un)?zip|bunzip2|zcat|7z[ar]?|jar|zipfile"
)
_ARCHIVE = re.compile(r".*\.(?:tar|t?gz|t?bz2?|t?xz|zst|zip|rar|7z|jar)", re.IGNORECASE)
_FILE = re.compile(r"(?:--file=|\.\.?/|\$[({]\w+[)}]/)*(\w[\w+-]*(?:\.[\w+-]+)+)")


def inputs(makefile: str) -> Iterator[str]:
    """Names with no folder, in the order of the text."""
    text = re.sub(r"\\\r?\n", " ", re.sub(r"#.*", "", makefile))
    values = {name: value.strip()[:200] for name, value in _ASSIGNMENT.findall(text)}
    for line in _RECIPE.findall(text):
        for _ in range(2):  # a variable may name another
            line = _VARIABLE.sub(lambda found: values.get(found[1], found[0]), line[:2000])
        for command in re.split(r"[;&]|\|\|", line):
            words = [word.strip("'\"()") for word in re.split(r"[\s<|]+", command.lstrip(" @-("))]
            for word in _read_by(words):
                if found := _FILE.fullmatch(word):
                    yield found[1]


def _read_by(words: list[str]) -> list[str]:
    programs = [word.rpartition("/")[2] for word in words]
    if any(map(_UNPACKS.fullmatch, programs)):
        return [word for word in words if _ARCHIVE.fullmatch(word)][:1]
    if programs[0] in ("cp", "mv", "install"):
        return [word for word in words[1:] if word and not word.startswith("-")][:-1]
    return []
