"""GitHub Classroom's tests, from a workflow's graders or `autograding.json`, as judged tests.

The autograder is the assignment's template repository, and a submission is a student's copy of it.
"""

import dataclasses
import re
from collections.abc import Callable, Iterator
from typing import Annotated, Literal, cast

import msgspec
import yaml
from msgspec import Meta, Struct

from callboard.common import bounded_yaml, limits
from callboard.common.archives import Archive
from callboard.common.decoding import decode
from callboard.common.errors import Invalid
from callboard.common.text import listed, quoted
from callboard.formats.autograders import judged, their_settings
from callboard.formats.autograders.classroom_installs import Installs
from callboard.formats.autograders.spec import Autograder, Compare, JudgedTest, Kind
from callboard.protocol.stages import StageConfig

TESTS_FILE = ".github/classroom/autograding.json"

_WORKFLOW = re.compile(r"(.*/|)\.github/workflows/[^/]+\.ya?ml")
_GRADER = re.compile(r"(?:classroom-resources|education)/autograding-(io|command|python)-grader\b")
_OLD_GRADER = "education/autograding@"
_TEST_FILE = re.compile(
    r"(?:.*?/)??(?:tests?|specs?|__tests__)(?=/)"  # a folder of them
    r"|(?:.*/)?(?:test_[^/]*|tests?|conftest|[^/]*[._](?:test|spec)|[^/]*[a-z0-9]Tests?)\.\w+$"
)
_COMPARISONS = {
    "exact": Compare.STRIPPED,
    "included": Compare.CONTAINS,
    "contains": Compare.CONTAINS,
    "regex": Compare.PATTERN,
}
_JUNIT = ".callboard-results.xml"
# The Python grader takes the files named *_test.py, and with none, what pytest finds.
_PYTEST = (
    f"rm -rf {_JUNIT}; find . -name '*_test.py' -print0 | "
    f"xargs -0 python3 -m pytest -q --junitxml={_JUNIT}"
)

_Comparison = Literal["exact", "included", "contains", "regex", ""]
_Minutes = Annotated[float, Meta(ge=0, le=limits.STAGE_SECONDS // 120)]
_Points = Annotated[float, Meta(ge=0, le=limits.POINTS)]


class _Test(Struct):
    run: str
    name: str = ""
    setup: str | None = None
    input: str | None = None
    output: str | None = None
    comparison: _Comparison | None = None
    timeout: _Minutes | None = None
    points: _Points | None = None


class _Tests(Struct):
    tests: list[_Test]


class _Inputs(Struct, rename="kebab"):
    """Of a grader's step."""

    test_name: str = ""
    setup_command: str = ""
    command: str = ""
    input: str = ""
    expected_output: str = ""
    comparison_method: _Comparison = ""
    timeout: _Minutes = 10
    max_score: _Points = 0


class _Step(Struct):
    name: str = ""
    uses: str = ""
    run: str = ""
    inputs: dict[str, str] = msgspec.field(name="with", default_factory=dict)


class _Job(Struct):
    steps: list[_Step] = []


class _Workflow(Struct):
    jobs: dict[str, _Job]


def repositories(bundle: Archive) -> set[str]:
    """The folders that hold Classroom's tests."""
    return {
        name[: name.rindex(".github/")]
        for name in bundle.files
        if f"/{name}".endswith(f"/{TESTS_FILE}") or _GRADER.search(_workflow_text(bundle, name))
    }


def recognise(bundle: Archive, root: str, names: set[str]) -> Autograder:
    def read(name: str) -> bytes:
        return bundle.read(root + name, limits.CONFIG_BYTES)

    steps = list(_grading_steps(bundle, root, names))
    installs = Installs(names, read)
    tests = [_from_step(step, installs) for step in steps if _GRADER.match(step.uses)]
    if not tests and TESTS_FILE in names:
        listing = their_settings.load(read(TESTS_FILE), TESTS_FILE, _Tests)
        tests = [_from_json(test, installs) for test in listing.tests]
    if not 1 <= len(tests) <= limits.TESTS:
        raise Invalid(f"{bundle.what} must have 1 to {limits.TESTS} of GitHub Classroom's tests")
    builds, notes = _builds(steps, installs.taken_from), []
    if not any(test.points for test in tests):
        tests = [dataclasses.replace(test, points=1) for test in tests]
        notes.append("no test has points, so each is worth 1")
    provide = sorted({found[0] for name in names if (found := _TEST_FILE.match(name))})
    if provide:
        notes.append(
            f"unless `provide` names others, these replace each student's: {listed(provide)}"
        )
    return dataclasses.replace(
        judged.with_tests(Kind.CLASSROOM, builds, tests),
        provide=provide,
        requirements=installs.requirements(),
        notes=notes + installs.notes(),
    )


def _workflow_text(bundle: Archive, name: str) -> str:
    if not _WORKFLOW.fullmatch(name):
        return ""
    return decode(bundle.read(name, limits.CONFIG_BYTES), name)


def _grading_steps(bundle: Archive, root: str, names: set[str]) -> Iterator[_Step]:
    """Those of each job that grades, up to its last grader."""
    for name in sorted(name for name in names if name.startswith(".github/")):
        text = _workflow_text(bundle, root + name)
        if not _GRADER.search(text) and _OLD_GRADER not in text:
            continue
        try:
            # Every value as text: an expected output of `no` or `010` is no flag and no number.
            workflow = msgspec.convert(bounded_yaml.load(text, yaml.BaseLoader, name), _Workflow)
        except (yaml.YAMLError, msgspec.ValidationError, RecursionError) as error:
            raise Invalid(f"{name} can't be read: {' '.join(str(error).split())}") from None
        for job in workflow.jobs.values():
            graders = [number for number, step in enumerate(job.steps, 1) if _grades(step)]
            yield from job.steps[: max(graders, default=0)]


def _grades(step: _Step) -> bool:
    return bool(_GRADER.match(step.uses)) or step.uses.startswith(_OLD_GRADER)


def _builds(steps: list[_Step], without_installs: Callable[[str], str]) -> list[StageConfig]:
    """A script with `${{ }}` is about GitHub itself."""
    scripts = [without_installs(step.run) for step in steps if "${{" not in step.run]
    commands = [["/usr/bin/env", "bash", "-ec", script] for script in scripts if script]
    return cast(list[StageConfig], [{"entrypoint": command} for command in commands])


def _from_step(step: _Step, installs: Installs) -> JudgedTest:
    given = {key: value.strip() for key, value in step.inputs.items() if value.strip()}
    name = given.get("test-name") or step.name or "Python tests"
    try:
        inputs = msgspec.convert(given, _Inputs, strict=False)
    except msgspec.ValidationError as error:
        raise Invalid(f"the test {quoted(name)}: {error}") from None
    setup, points = installs.taken_from(inputs.setup_command), int(inputs.max_score)
    minutes = (inputs.timeout or 10) * (2 if setup else 1)  # the set-up has a limit of its own
    if "python-grader" in step.uses:
        installs.packages.append("pytest")
        script = f"(\n{setup}\n)\n{_PYTEST}" if setup else _PYTEST
        test = _test(name, "", script, minutes, points)
        return dataclasses.replace(test, junit_file=_JUNIT, exit_code=None)
    if not inputs.command:
        raise Invalid(f"the test {quoted(name)} has no command")
    test = _test(name, setup, installs.taken_from(inputs.command), minutes, points)
    if "command-grader" in step.uses:
        return test
    return _expecting(test, inputs.input, inputs.expected_output, inputs.comparison_method)


def _from_json(given: _Test, installs: Installs) -> JudgedTest:
    setup, run = installs.taken_from(given.setup or ""), installs.taken_from(given.run)
    test = _test(given.name or given.run, setup, run, given.timeout or 1, given.points or 0)
    if not given.input and not given.output:
        return test
    return _expecting(test, given.input or "", given.output or "", given.comparison or "")


def _test(name: str, setup: str, run: str, minutes: float, points: float) -> JudgedTest:
    """On Classroom, tests share one folder, and a command goes on after a failure."""
    script = f"(\n{setup}\n) </dev/null >&2 || exit\n{run}" if setup else run
    return JudgedTest(
        " ".join(name.split())[: limits.TEST_NAME_LENGTH],
        f"set +e; {script}",
        points=points,
        settings={"timeout": 60 * minutes},
        keeps_files=True,
    )


def _expecting(test: JudgedTest, stdin: str, stdout: str, comparison: str) -> JudgedTest:
    compare = _COMPARISONS[comparison or "included"]
    return dataclasses.replace(test, stdin=stdin, stdout=stdout, compare=compare)
