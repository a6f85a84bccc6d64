"""What an autograder said about one submission, in one shape whatever its format."""

import dataclasses
from dataclasses import dataclass, field
from enum import StrEnum

from callboard.common import limits
from callboard.common.text import cut_middle, one_line

_NAME_BYTES = 300
_SHORTEST_CUT = 100


class Markup(StrEnum):
    """How a message is written, in the words of Gradescope's `output_format`."""

    TEXT = "text"
    HTML = "html"
    SIMPLE = "simple_format"  # HTML whose line ends count
    MARKDOWN = "md"
    ANSI = "ansi"


class Visibility(StrEnum):
    """When a student may see a test."""

    VISIBLE = "visible"
    AFTER_DUE_DATE = "after_due_date"
    AFTER_PUBLISHED = "after_published"
    HIDDEN = "hidden"


@dataclass(frozen=True)
class Check:
    """One of an autograder's tests."""

    name: str
    passed: bool | None = None
    score: float | None = None
    max_score: float | None = None
    output: str = ""
    visibility: Visibility = Visibility.VISIBLE
    output_format: Markup = Markup.TEXT


@dataclass(frozen=True)
class Grade:
    score: float
    # What this result was out of. A failed import shrinks it, so it is never a student's maximum.
    possible: float | None = None
    output: str = ""
    tests: list[Check] = field(default_factory=list)
    visibility: Visibility = Visibility.VISIBLE  # of the score and of `output`
    log_visibility: Visibility = Visibility.HIDDEN
    output_format: Markup = Markup.TEXT
    packed_results: str = ""  # Gradescope's own, for the metadata of the student's next submission
    unmatched: list[str] = field(default_factory=list)  # weights and hidden names that fit no test


def cut_to_size(grade: Grade) -> Grade:
    """The same score, with feedback that fits the limits. The longest messages lose the most."""
    tests = grade.tests[: limits.RESULT_TESTS]
    if dropped := grade.tests[limits.RESULT_TESTS :]:
        # As private as the most private of them, so that the total gives nothing away.
        visibility = max((test.visibility for test in dropped), key=list(Visibility).index)
        tests[-1] = Check(f"{len(dropped) + 1} more tests, not kept", visibility=visibility)
    share = _fair_share([grade.output, *(test.output for test in tests)])
    return dataclasses.replace(
        grade,
        output=cut_middle(grade.output, share),
        tests=[
            dataclasses.replace(test, name=_name(test.name), output=cut_middle(test.output, share))
            for test in tests
        ],
    )


def _name(given: str) -> str:
    return one_line(cut_middle(one_line(given), _NAME_BYTES))


def _fair_share(texts: list[str]) -> int:
    """The most bytes that any one text may keep."""
    sizes = sorted(len(text.encode(errors="replace")) for text in texts)
    left = limits.FEEDBACK_BYTES
    for index, size in enumerate(sizes):
        share = left // (len(sizes) - index)
        if size > share:
            return max(share, _SHORTEST_CUT)
        left -= size
    return limits.FEEDBACK_BYTES
