"""PrairieLearn's `results.json`, whose score is a fraction."""

from callboard.common.documents import Json
from callboard.common.errors import Invalid
from callboard.formats.autograders.grades import Check, Grade
from callboard.formats.autograders.results.values import (
    earned_all,
    json_object,
    objects,
    paragraphs,
    points,
    text,
)


def read(data: bytes, max_score: float) -> Grade:
    results = json_object(data)
    if results.get("gradable") is False:
        why = text(results.get("format_errors") or results.get("message")) or "no reason is given"
        raise Invalid(f"it calls the submission ungradable: {why}")
    fraction = points(results.get("score"), "score")
    if fraction is None or not 0 <= round(fraction, 9) <= 1:
        raise Invalid("its score must be a fraction from 0 to 1")
    return Grade(
        score=fraction * max_score,
        possible=max_score,
        output=paragraphs(results.get("message"), results.get("output")),
        tests=[
            _check(test, position)
            for position, test in enumerate(objects(results.get("tests"), "tests"), 1)
        ],
    )


def _check(test: Json, position: int) -> Check:
    score = points(test.get("points"), f"the points of test {position}")
    max_score = points(test.get("max_points"), f"the max_points of test {position}")
    return Check(
        name=text(test.get("name")) or f"Test {position}",
        passed=earned_all(score, max_score),
        score=score,
        max_score=max_score,
        output=paragraphs(test.get("description"), test.get("message"), test.get("output")),
    )
