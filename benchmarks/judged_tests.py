"""A submission with 50 `[[tests]]` of `true`, beside 50 starts of bare bubblewrap."""

import io
import zipfile
from collections.abc import Iterator

from benchmarks.harness import Figure, interleaved, timed
from benchmarks.job_overhead import bare_start
from callboard.formats.autograders.bundles import read_bundle
from callboard.formats.gradebooks.rosters import Student
from callboard.formats.submissions.classes import blank_submission
from workers.autograding.local import LocalRun, local_run, local_sandbox

_TESTS = 50


def measure() -> Iterator[Figure]:
    manifest = "".join(f'[[tests]]\nname = "{n}"\nrun = "true"\n' for n in range(_TESTS))
    bundle = _zipped("callboard.toml", manifest)
    autograder = read_bundle(bundle, "the autograder", {})
    sandbox = local_sandbox(autograder.stages)
    with local_run("bench", autograder, bundle) as run:
        trials = {
            "tests": timed(lambda: _grade(run)),
            "bare": lambda: sum(bare_start(sandbox) for _ in range(_TESTS)),
        }
        medians = interleaved(trials, repeats=7, warm_up=1)
    bare = f"{_TESTS} bare bubblewraps"
    yield Figure(f"{_TESTS} tests", medians["tests"], "ms", medians["bare"], bare, at_most=3)


def _zipped(name: str, text: str) -> io.BytesIO:
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr(name, text)
    out.seek(0)
    return out


def _grade(run: LocalRun) -> None:
    file = run.keep(_zipped("main.py", "print(1)\n"))
    grade = run.grade(blank_submission([Student("ada")]) | {"file": file})["grade"]
    assert grade is not None
    assert grade["score"] == _TESTS, grade
