"""From `[[tests]]`, as staff wrote them, to the tests that a worker runs and judges."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Collection
from typing import cast

from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.errors import Invalid
from callboard.common.text import quoted
from callboard.formats.autograders import comparing
from callboard.formats.autograders.manifest import MANIFEST
from callboard.formats.autograders.spec import Autograder, Format, JudgedTest, Kind
from callboard.protocol.stages import HOST_IMAGE, Stage, StageConfig, parse_size

# The last stage stands for all the tests, and gives them its settings. Through it, the server
# knows what a job needs and how long it may take, and shows no single test's ending.
_TESTS_STAGE = cast(StageConfig, {"entrypoint": ["(the tests)"]})


def with_tests(kind: Kind, builds: list[StageConfig], tests: list[JudgedTest]) -> Autograder:
    return Autograder(kind, Format.TESTS, [*builds, _TESTS_STAGE], tests=tests)


def from_manifest(settings: Json) -> Autograder:
    if "results" in settings:
        raise Invalid(f"{MANIFEST}: [[tests]] give the score, so there can be no [results]")
    names = Counter(test.name for test in settings["tests"])
    if repeated := [name for name, times in names.items() if times > 1]:
        raise Invalid(f"{MANIFEST}: more than one test is named {quoted(repeated[0])}")
    return with_tests(Kind.CALLBOARD, settings.get("stages", []), settings["tests"])


def completed(found: Autograder, overrides: Json) -> Autograder:
    """With each test's limits and points worked out. The stages must have their settings."""
    if not found.tests:
        return found
    *builds, shared = found.stages
    if not (total := sum(test.points for test in found.tests)):
        raise Invalid(f"{MANIFEST}: no test has any points")
    maximum = found.max_score or total
    usual = {
        "timeout": shared.get("timeout", Stage.timeout),
        "memory": shared.get("memory", Stage.memory),
    }
    forced = {key: overrides[key] for key in usual if key in overrides}
    tests = [
        dataclasses.replace(
            test, points=test.points * maximum / total, settings=usual | test.settings | forced
        )
        for test in found.tests
    ]
    seconds = sum(test.settings["timeout"] + limits.TEST_HANDLING_SECONDS for test in tests)
    shared = shared | {
        "timeout": min(seconds, limits.STAGE_SECONDS),
        "memory": max((test.settings["memory"] for test in tests), key=parse_size),
    }
    return dataclasses.replace(found, stages=[*builds, shared], tests=tests, max_score=maximum)


def check_isolation(found: Autograder) -> None:
    """Raises if it asks for a way to run a student's code that can't be had."""
    if found.as_student and found.tests:
        raise Invalid(f"{MANIFEST}: [[tests]] run as the student already, so remove as_student")
    if found.as_student and any(stage["image"] != HOST_IMAGE for stage in found.stages):
        raise Invalid(f'{MANIFEST}: as_student needs the image "host"; [[tests]] run in any image')
    if found.provide and not (found.as_student or found.tests):
        raise Invalid(f"{MANIFEST}: provide is for [[tests]], or as_student = true")


def check_files(
    found: Autograder, names: Collection[str], read: Callable[[str, int], bytes]
) -> None:
    """Raises unless each file that is named exists, and none that is provided is a secret."""
    secrets = {MANIFEST} | {test.stdout_file for test in found.tests if test.stdout_file}
    inputs = {test.stdin_file for test in found.tests if test.stdin_file}
    if missing := sorted((secrets - {MANIFEST} | inputs) - {*names}):
        raise Invalid(f"{MANIFEST}: the autograder has no file {quoted(missing[0])}")
    _check_provided(found.provide, names, secrets | inputs)
    for test in found.tests:
        if test.provide:
            _check_provided(test.provide, names, secrets | inputs - {test.stdin_file})
        try:
            expected = comparing.expected_of(test, lambda it: read(it, limits.TEST_OUTPUT_BYTES))
            if expected is not None:
                comparing.check_expected(test, expected)
        except Invalid as error:
            raise Invalid(f"the test {quoted(test.name)}: {error}") from None


def _check_provided(paths: list[str], names: Collection[str], secrets: set[str]) -> None:
    for path in paths:
        if not any(covers(path, name) for name in names):
            raise Invalid(f"{MANIFEST}: the autograder has no {quoted(path)} to provide")
        if given_away := sorted(name for name in secrets if covers(path, name)):
            raise Invalid(
                f"{MANIFEST}: providing {quoted(path)} would let a student's code read "
                f"{quoted(given_away[0])}, which holds a test's answer or input"
            )


def covers(path: str, name: str) -> bool:
    return name == path or name.startswith(f"{path}/")
