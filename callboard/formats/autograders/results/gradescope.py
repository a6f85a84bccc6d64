"""Gradescope's `results.json`."""

from typing import Any

from callboard.common import limits
from callboard.common.documents import Json, pack
from callboard.common.errors import Invalid, TooLarge
from callboard.common.strict_json import parse_json
from callboard.formats.autograders.grades import Check, Grade, Markup, Visibility
from callboard.formats.autograders.markup import as_bare_text
from callboard.formats.autograders.results.values import (
    earned_all,
    json_object,
    objects,
    points,
    text,
    total,
)
from callboard.protocol.job_reports import ReportedGrade

_PASSED = {
    "passed": True,
    "pass": True,
    "ok": True,
    "success": True,
    "failed": False,
    "fail": False,
}


def read(data: bytes) -> Grade:
    results = json_object(data)
    default = _visibility(results.get("visibility"), Visibility.VISIBLE)
    tests = [
        _check(test, position, default, results)
        for position, test in enumerate(objects(results.get("tests"), "tests"), 1)
    ]
    score = points(results.get("score"), "score")
    if score is None and (score := total([test.score for test in tests])) is None:
        raise Invalid("it has no score, at the top or in any test")
    return Grade(
        score=score,
        possible=total([test.max_score for test in tests]),
        output=text(results.get("output")),
        tests=tests,
        visibility=Visibility.VISIBLE if tests else default,
        log_visibility=_visibility(results.get("stdout_visibility"), Visibility.HIDDEN),
        output_format=_markup(results.get("output_format")),
        packed_results=_kept(results),
    )


def _kept(results: Json) -> str:
    """Nothing that could trouble the next job, which is given it."""
    try:
        parse_json(whole := pack(results, max_bytes=limits.FEEDBACK_BYTES))
    except (Invalid, TooLarge, RecursionError):
        return ""
    return whole


def packed(grade: ReportedGrade) -> str:
    """The results as they were written, or else as near to that as the grade allows."""
    if written := grade.get("packed_results"):
        return written
    tests = [
        {key: value for key, value in test.items() if value is not None and key != "passed"}
        | ({} if test["passed"] is None else {"status": "passed" if test["passed"] else "failed"})
        for test in grade.get("tests", [])
    ]
    kept = {key: grade.get(key) for key in ("score", "output", "output_format", "visibility")}
    return pack({key: value for key, value in kept.items() if value is not None} | {"tests": tests})


def _check(test: Json, position: int, default: Visibility, results: Json) -> Check:
    score = points(test.get("score"), f"the score of test {position}")
    max_score = points(test.get("max_score"), f"the max_score of test {position}")
    status = text(test.get("status")).strip().lower()
    name_format = _markup(test.get("name_format") or results.get("test_name_format"))
    is_kept = position <= limits.RESULT_TESTS  # markup takes a while to read
    title = as_bare_text(text(test.get("name")), name_format if is_kept else Markup.TEXT)
    name = " ".join(filter(None, (text(test.get("number")), title)))
    return Check(
        name=name or f"Test {position}",
        passed=_passed(status, score, max_score),
        score=score,
        max_score=max_score,
        output=text(test.get("output")),
        visibility=_visibility(test.get("visibility"), default),
        output_format=_markup(test.get("output_format") or results.get("test_output_format")),
    )


def _passed(status: str, score: float | None, max_score: float | None) -> bool | None:
    if status in _PASSED:
        return _PASSED[status]
    # Another word may mean either, so it takes points to pass with one.
    return bool(score and earned_all(score, max_score)) if status else earned_all(score, max_score)


def _markup(value: Any) -> Markup:
    return Markup(value) if value in list(Markup) else Markup.TEXT


def _visibility(value: Any, default: Visibility) -> Visibility:
    if value is None:
        return default
    # A misspelt value was meant to hide something.
    return Visibility(value) if value in list(Visibility) else Visibility.HIDDEN
