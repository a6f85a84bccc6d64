"""JUnit XML, which has no points: those come from weights."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from callboard.common.errors import Invalid
from callboard.formats.autograders.grades import Check, Grade, Visibility
from callboard.formats.autograders.results.junit_names import ancestors, known_as
from callboard.formats.autograders.results.values import check_count, paragraphs

# Tools write these all the same, bare or as references, when a student's program prints them.
_NOT_ALLOWED_IN_XML = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
    "|&#0*(?:[0-8]|1[124-9]|2[0-9]|3[01]|6553[45]);"
    "|&#x0*(?i:[0-8bcef]|1[0-9a-f]|d[89a-f][0-9a-f]{2}|fff[ef]);"
)
# A colour code. Go leaves U+FFFD for its escape character, and JUnit 5 a reference as plain text.
_COLOUR = re.compile(r"(?:\x1b|\ufffd|&(?:amp;)?#(?:27|x0*1[bB]);)\[[0-9;]*[mK]")


@dataclass
class _Case:
    suite: str
    name: str
    passed: bool
    output: str
    parts: list["_Case"] = field(default_factory=list)  # its subtests or sections, at any depth
    names: list[str] = field(default_factory=list)  # its own, and unreported ancestors'


def read(reports: Iterable[bytes], weights: Mapping[str, float], hidden: Sequence[str]) -> Grade:
    """Each weight is shared by the cases that fit it first; one that none fits earns nothing."""
    cases = _merged(case for report in reports for case in _cases(report))
    if not cases:
        raise Invalid("it has no test cases")
    _relate(cases)
    fitted: dict[str | None, list[_Case]] = {pattern: [] for pattern in [*weights, None]}
    for case in cases:
        counted_as = known_as(case.suite, case.names)
        fitting = (pattern for pattern in weights if _fits(pattern, counted_as))
        fitted[case.name if case.name in weights else next(fitting, None)].append(case)

    tests = []
    for pattern, weight in weights.items():
        sharing = _without_wholes(fitted[pattern]) or [_absent(pattern)]
        tests += [_check(case, weight / len(sharing), hidden) for case in sharing]
    tests += [_check(case, None, hidden) for case in fitted[None]]
    unmatched = [pattern for pattern in weights if not fitted[pattern]]
    unmatched += [it for it in hidden if not any(_fits(it, _all_names(case)) for case in cases)]
    score = sum(test.score or 0 for test in tests)
    return Grade(score, sum(weights.values()), tests=tests, unmatched=sorted(set(unmatched)))


def _fits(pattern: str, names: set[str]) -> bool:
    if "*" not in pattern:
        return pattern in names
    first, *middle, last = map(re.escape, pattern.split("*"))
    # Each part stays where it first fits: trying every place takes a power of the name's length.
    wanted = re.compile(first + "".join(f"(?>.*?{it})" for it in middle) + f".*{last}", re.DOTALL)
    return any(map(wanted.fullmatch, names))


def _all_names(case: _Case) -> set[str]:
    return known_as(case.suite, [case.name, *ancestors(case.name)])


def _relate(cases: list[_Case]) -> None:
    """A test that is reported beside its parts fails with any of them, and keeps its own name."""
    by_name = {(case.suite, case.name): case for case in cases}
    for case in cases:
        case.names = [case.name]
        for name in ancestors(case.name):
            if whole := by_name.get((case.suite, name)):
                whole.parts.append(case)
                whole.passed &= case.passed
            else:
                case.names.append(name)


def _without_wholes(cases: list[_Case]) -> list[_Case]:
    """A test is not counted again beside its parts, unless it failed by itself."""
    present = set(map(id, cases))
    return [
        case
        for case in cases
        if present.isdisjoint(map(id, case.parts))
        or case.passed != all(part.passed for part in case.parts)
    ]


def _absent(pattern: str) -> _Case:
    return _Case("", pattern, False, "This test did not run.")


def _check(case: _Case, worth: float | None, hidden: Sequence[str]) -> Check:
    # The key that stands for an absent test may be `Class.test`.
    names = _all_names(case) | (set() if case.suite else set(case.name.rsplit(".", 1)))
    is_hidden = any(_fits(pattern, names) for pattern in hidden)
    return Check(
        name=case.name,
        passed=case.passed,
        score=worth if case.passed or worth is None else 0,
        max_score=worth,
        output=case.output,
        visibility=Visibility.HIDDEN if is_hidden else Visibility.VISIBLE,
    )


def _cases(report: bytes) -> Iterator[_Case]:
    text = _COLOUR.sub("", report.decode("utf-8-sig", "replace"))
    try:
        root = ElementTree.fromstring(_NOT_ALLOWED_IN_XML.sub("\ufffd", text).lstrip())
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
    same: defaultdict[tuple[str, str], list[_Case]] = defaultdict(list)
    for count, case in enumerate(cases, 1):
        check_count(count)
        same[case.suite, case.name].append(case)
    return [
        _Case(*key, all(it.passed for it in each), paragraphs(*(it.output for it in each)))
        for key, each in same.items()
    ]
