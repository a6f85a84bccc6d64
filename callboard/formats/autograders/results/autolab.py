"""Autolab's result: a JSON object on the last line of the output."""

import re

from callboard.common.errors import Invalid
from callboard.formats.autograders.grades import Check, Grade, Visibility
from callboard.formats.autograders.results.values import json_object, points, total

_STRING_OR_BARE_KEY = re.compile(r'"(?:[^"\\]|\\.)*+"?|(\w++)(\s*+:)?')


def read(stdout: str) -> Grade:
    last_line = stdout.rstrip().rpartition("\n")[2]
    scores = json_object(_STRING_OR_BARE_KEY.sub(_quoted_key, last_line)).get("scores")
    if not scores or not isinstance(scores, dict):
        raise Invalid("it has no scores")
    tests = [Check(name, score=points(value, "each score")) for name, value in scores.items()]
    # Autolab's feedback is the output itself.
    return Grade(
        score=total([test.score for test in tests]) or 0,
        tests=tests,
        log_visibility=Visibility.VISIBLE,
    )


def _quoted_key(found: re.Match[str]) -> str:
    return f'"{found[1]}":' if found[2] else found[0]
