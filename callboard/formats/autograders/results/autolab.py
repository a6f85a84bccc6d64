"""Autolab's result: a JSON object on the last line of the output."""

import re
from collections.abc import Mapping

from callboard.common.errors import Invalid
from callboard.formats.autograders.grades import Check, Grade, Visibility
from callboard.formats.autograders.results.values import (
    check_count,
    earned_all,
    json_object,
    points,
    total,
)

_STRING_OR_BARE_KEY = re.compile(r'"(?:[^"\\]|\\.)*+"?|(\w++)(\s*+:)?')


def read(stdout: str, maxima: Mapping[str, float]) -> Grade:
    """`maxima` are by problem, where the assessment gives them."""
    last_line = stdout.rstrip().rpartition("\n")[2]
    scores = json_object(_STRING_OR_BARE_KEY.sub(_quoted_key, last_line)).get("scores")
    problems = scores.items() if isinstance(scores, dict) else ()
    check_count(len(problems))
    tests = [
        _check(name, points(value, "each score"), maxima.get(name)) for name, value in problems
    ]
    if (score := total([test.score for test in tests])) is None:
        raise Invalid("it has no scores")
    # Autolab's feedback is the output itself.
    return Grade(score, tests=tests, log_visibility=Visibility.VISIBLE)


def _check(name: str, score: float | None, max_score: float | None) -> Check:
    return Check(name, earned_all(score, max_score), score, max_score)


def _quoted_key(found: re.Match[str]) -> str:
    return f'"{found[1]}":' if found[2] else found[0]
