"""What staff may call a JUnit test. Each tool decorates the names in its own way."""

import re
from itertools import islice

from callboard.common import limits

# pytest's `a[1]`, JUnit 5's `a(int)[1]`, Surefire's `a{int}[1]` and Catch2's `a - int`.
_PARAMETERS = re.compile(r" ?[\[({]| - ")
_MOST_PARTS = 20
_LONG = limits.TEXT_LENGTH


def ancestors(name: str) -> list[str]:
    """`a` and `a/b` for `a/b/c`: Go's subtests, Catch2's sections and GoogleTest's parameters."""
    plain = re.split(r"[\[({]", name[:_LONG], maxsplit=1)[0]
    return [name[: slash.start()] for slash in islice(re.finditer("/", plain), _MOST_PARTS)]


def known_as(suite: str, names: list[str]) -> set[str]:
    """The test by any of its `names`, with or without parameters; its class; and `Class.test`."""
    whole = {names[0], suite, f"{suite}.{names[0]}"} if len(names[0] + suite) > _LONG else set()
    return whole | _variants(_shortened(suite), list(map(_shortened, names)))


def _shortened(name: str) -> str:
    """There are hundreds of variants, so those of a very long name keep only its ends."""
    return name if len(name) <= 2 * _LONG else f"{name[:_LONG]}…{name[-_LONG:]}"


def _variants(suite: str, names: list[str]) -> set[str]:
    tests = {*names, *(name.partition("[")[0] for name in names)}
    tests |= {_PARAMETERS.split(name, maxsplit=1)[0] for name in names}
    if suite == names[0]:
        return tests | _jest(suite)
    suites = _suites(suite)
    return {*tests, *suites, *(f"{suite}.{test}" for suite in suites for test in tests)}


def _suites(suite: str) -> set[str]:
    """GoogleTest writes `Instance/Class` and `Class/0`, Java `pkg.Outer$Inner`, and Go a path."""
    plain = re.sub(r"/\d+\Z", "", suite).rpartition("/")[2]
    short = plain.rpartition(".")[2]
    nested = short.split("$")[:_MOST_PARTS]
    return {suite, suite.rpartition(".")[2], plain, plain.partition("$")[0], short, *nested}


def _jest(name: str) -> set[str]:
    """It joins the `describe` blocks and the title with spaces, so any space may part them."""
    words = name.split(" ", _MOST_PARTS)
    splits = [(" ".join(words[:at]), " ".join(words[at:])) for at in range(1, len(words))]
    return {each for block, title in splits for each in (block, title, f"{block}.{title}")}
