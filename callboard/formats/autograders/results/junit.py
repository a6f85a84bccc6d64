"""JUnit XML, as pytest, Maven Surefire and GoogleTest write it. Points come from weights."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from callboard.common.errors import Invalid
from callboard.formats.autograders.grades import Check, Grade, Visibility
from callboard.formats.autograders.results.values import paragraphs

_NOT_ALLOWED_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@dataclass
class _Case:
    suite: str
    name: str
    passed: bool
    output: str

    def fits(self, pattern: str) -> bool:
        """`*` stands for anything. A test's name covers its parameters, and a class its tests."""
        names = {self.name, self.name.partition("[")[0]}
        suites = {self.suite, self.suite.rpartition(".")[2]}
        known_as = {*names, *suites, *(f"{suite}.{name}" for suite in suites for name in names)}
        wanted = re.compile(".*".join(map(re.escape, pattern.split("*"))), re.DOTALL)
        return any(wanted.fullmatch(name) for name in known_as)


def read(reports: Iterable[bytes], weights: Mapping[str, float], hidden: Sequence[str]) -> Grade:
    """Each weight is shared by the cases that fit it first; one that none fits earns nothing."""
    cases = _merged(case for report in reports for case in _cases(report))
    if not cases:
        raise Invalid("it has no test cases")
    fitted: dict[str | None, list[_Case]] = {pattern: [] for pattern in [*weights, None]}
    for case in cases:
        fitted[next(filter(case.fits, weights), None)].append(case)

    tests = []
    for pattern, weight in weights.items():
        sharing = fitted[pattern] or [_Case("", pattern, False, "This test did not run.")]
        tests += [_check(case, weight / len(sharing), hidden) for case in sharing]
    tests += [_check(case, None, hidden) for case in fitted[None]]
    return Grade(sum(test.score or 0 for test in tests), sum(weights.values()), tests=tests)


def _check(case: _Case, worth: float | None, hidden: Sequence[str]) -> Check:
    return Check(
        name=case.name,
        passed=case.passed,
        score=worth if case.passed or worth is None else 0,
        max_score=worth,
        output=case.output,
        visibility=Visibility.HIDDEN if any(map(case.fits, hidden)) else Visibility.VISIBLE,
    )


def _cases(report: bytes) -> Iterator[_Case]:
    text = _NOT_ALLOWED_IN_XML.sub("\ufffd", report.decode("utf-8-sig", "replace"))
    try:
        root = ElementTree.fromstring(text.lstrip())
    except (ParseError, ValueError) as error:
        raise Invalid(f"it is not JUnit XML: {error}") from None
    for case in root.iter("testcase"):
        problems = [child for child in case if child.tag in ("failure", "error", "skipped")]
        passed = not problems and case.get("status") != "notrun"
        output = paragraphs(*map(_explanation, problems))
        yield _Case(case.get("classname", ""), case.get("name", ""), passed, output)


def _explanation(problem: Element) -> str:
    return (problem.text or "").strip() or problem.get("message") or problem.tag


def _merged(cases: Iterable[_Case]) -> list[_Case]:
    """pytest reports a test twice if its teardown fails too. The worse outcome stands."""
    merged: dict[tuple[str, str], _Case] = {}
    for case in cases:
        first = merged.setdefault((case.suite, case.name), case)
        if first is not case:
            first.passed &= case.passed
            first.output = paragraphs(first.output, case.output)
    return list(merged.values())
