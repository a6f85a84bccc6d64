"""Gradescope's `results.json`."""

from typing import Any

from callboard.common.documents import Json
from callboard.common.errors import Invalid
from callboard.formats.autograders.grades import Check, Grade, Visibility
from callboard.formats.autograders.results.values import (
    earned_all,
    json_object,
    objects,
    points,
    text,
    total,
)


def read(data: bytes) -> Grade:
    results = json_object(data)
    default = _visibility(results.get("visibility"), Visibility.VISIBLE)
    tests = [
        _check(test, position, default)
        for position, test in enumerate(objects(results.get("tests"), "tests"), 1)
    ]
    score = points(results.get("score"), "score")
    if score is None and not tests:
        raise Invalid("it has neither a score nor tests")
    return Grade(
        score=score if score is not None else total([test.score for test in tests]) or 0,
        possible=total([test.max_score for test in tests]),
        output=text(results.get("output")),
        tests=tests,
        visibility=Visibility.VISIBLE if tests else default,
        log_visibility=_visibility(results.get("stdout_visibility"), Visibility.HIDDEN),
    )


def _check(test: Json, position: int, default: Visibility) -> Check:
    score = points(test.get("score"), f"the score of test {position}")
    max_score = points(test.get("max_score"), f"the max_score of test {position}")
    status = text(test.get("status")).strip().lower()
    name = " ".join(filter(None, (text(test.get("number")), text(test.get("name")))))
    return Check(
        name=name or f"Test {position}",
        passed=_passed(status, score, max_score),
        score=score,
        max_score=max_score,
        output=text(test.get("output")),
        visibility=_visibility(test.get("visibility"), default),
    )


def _passed(status: str, score: float | None, max_score: float | None) -> bool | None:
    if status in ("passed", "failed"):
        return status == "passed"
    # Another word may mean either, as "ok" and "error" do, so it takes points to pass with one.
    return bool(score and earned_all(score, max_score)) if status else earned_all(score, max_score)


def _visibility(value: Any, default: Visibility) -> Visibility:
    if value is None:
        return default
    # A misspelt value was meant to hide something.
    return Visibility(value) if value in list(Visibility) else Visibility.HIDDEN
