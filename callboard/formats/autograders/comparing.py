"""Whether what a test printed is what was expected, and if not, where it differs.

A student chooses what is printed, so each comparison takes linear time, or has a time limit.
"""

import math
import re
from collections.abc import Callable
from itertools import zip_longest
from typing import TYPE_CHECKING

from callboard.common import limits
from callboard.common.decoding import decode
from callboard.common.errors import Invalid
from callboard.formats.autograders.spec import Compare, JudgedTest

if TYPE_CHECKING:
    import regex

_SPACE_AT_LINE_END = re.compile(r"(?<![ \t\r])[ \t\r]++(?=\n)")
_NUMBER_OR_WORD = re.compile(
    r"(?P<number>[-+]?(?:[0-9]++\.[0-9]++|\.?[0-9]++)(?:[eE][-+]?[0-9]++)?)|[^\W\d]++|\S"
)
_EXCERPT = 40  # characters on each side of a difference


def expected_of(test: JudgedTest, read: Callable[[str], bytes]) -> bytes | None:
    """None if the test doesn't look at the output. `read` gives a file of the autograder."""
    if test.stdout_file:
        return read(test.stdout_file)
    return None if test.stdout is None else test.stdout.encode()


def check_expected(test: JudgedTest, expected: bytes) -> None:
    """Raises `Invalid` if no output could be compared with it."""
    if test.compare is not Compare.EXACT:
        text = _expected_text(expected)
        if test.compare is Compare.PATTERN:
            _compiled(text)


def difference(test: JudgedTest, expected: bytes, printed: bytes) -> str:
    """Empty if there is none."""
    if expected == printed and test.compare is not Compare.PATTERN:
        return ""
    if test.compare is Compare.EXACT:
        wanted, given = (it.decode(errors="surrogateescape") for it in (expected, printed))
        return _first_difference(wanted, given)
    wanted, given = _expected_text(expected), printed.decode(errors="replace").replace("\r\n", "\n")
    match test.compare:
        case Compare.TRIMMED:
            return _first_difference(_trimmed(wanted), _trimmed(given))
        case Compare.STRIPPED:
            return _first_difference(wanted.strip(), given.strip())
        case Compare.CONTAINS:
            return "" if wanted.strip() in given else "The output lacks the expected text."
        case Compare.PATTERN:
            return _mismatch(wanted, given.strip())
        case Compare.NUMERIC:
            return _numeric_difference(wanted, given, test.tolerance)


def _expected_text(expected: bytes) -> str:
    return decode(expected, "the expected output").replace("\r\n", "\n")


def _trimmed(text: str) -> str:
    return _SPACE_AT_LINE_END.sub("", text).rstrip()


def _first_difference(wanted: str, given: str) -> str:
    if wanted == given:
        return ""
    differing = (at for at, pair in enumerate(zip(wanted, given, strict=False)) if len({*pair}) > 1)
    at = next(differing, min(len(wanted), len(given)))
    if "\n" in (wanted[at : at + 1], given[at : at + 1]) and at in (len(wanted), len(given)):
        # One ends where the other goes on, so show the line that it goes on with.
        at += max(len(wanted), len(given)) > at + 1
    line = max(wanted, given, key=len).count("\n", 0, at) + 1
    return _side_by_side(line, _excerpt(wanted, at), _excerpt(given, at))


def _excerpt(text: str, at: int) -> str:
    """The line around a place, quoted so that spaces and control characters can be seen."""
    start, end = text.rfind("\n", 0, at) + 1, text.find("\n", at) + 1 or len(text)
    if at > len(text) or start == end:
        return "nothing"
    first, last = max(start, at - _EXCERPT), min(end, at + _EXCERPT)
    return "…" * (first > start) + repr(text[first:last]) + "…" * (last < end)


def _side_by_side(line: int, wanted: str, given: str) -> str:
    return f"The output differs in line {line}.\n  expected: {wanted}\n  printed:  {given}"


def _compiled(pattern: str) -> "regex.Pattern[str]":
    import regex  # every role loads this module, and few ever match a pattern

    try:
        return regex.compile(pattern.removesuffix("\n"))
    except (regex.error, RecursionError) as error:
        raise Invalid(f"the expected output is not a regular expression: {error}") from None


def _mismatch(pattern: str, given: str) -> str:
    try:
        found = _compiled(pattern).search(given, concurrent=True, timeout=limits.PATTERN_SECONDS)
    except (TimeoutError, MemoryError):
        return f"The output could not be matched with the pattern in {limits.PATTERN_SECONDS} s."
    return "" if found else "The output does not match the expected pattern."


def _numeric_difference(wanted: str, given: str, tolerance: float) -> str:
    pairs = zip_longest(_NUMBER_OR_WORD.finditer(wanted), _NUMBER_OR_WORD.finditer(given))
    for ours, theirs in pairs:
        if not (ours and theirs and _agree(ours, theirs, tolerance)):
            line = given.count("\n", 0, theirs.start() if theirs else len(given)) + 1
            shown = [repr(it[0][: 2 * _EXCERPT]) if it else "nothing" for it in (ours, theirs)]
            return _side_by_side(line, *shown)
    return ""


def _agree(ours: re.Match[str], theirs: re.Match[str], tolerance: float) -> bool:
    if ours["number"] and theirs["number"]:
        return math.isclose(float(ours[0]), float(theirs[0]), rel_tol=tolerance, abs_tol=tolerance)
    return ours[0] == theirs[0]
