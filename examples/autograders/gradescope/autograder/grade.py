"""The assignment: `is_leap(year)` in `leap.py`."""

import json
from pathlib import Path

import as_student

CASES = [
    (2024, True, "visible"),
    (2023, False, "visible"),
    (1900, False, "after_published"),
    (2000, True, "hidden"),
]


def check(year, wanted, visibility):
    try:
        given = as_student.load("leap", timeout=5).is_leap(year)
    except Exception as error:
        given = error
    return {
        "name": f"is_leap({year})",
        "score": 2.5 if given == wanted else 0,
        "max_score": 2.5,
        "output": "" if given == wanted else f"Wanted {wanted}, and got {given!r}.",
        "visibility": visibility,
    }


metadata = json.loads(Path("/autograder/submission_metadata.json").read_text())
names = " and ".join(user["name"] or user["sid"] for user in metadata["users"])
results = {"output": f"Graded for {names}.", "tests": [check(*case) for case in CASES]}
Path("/autograder/results/results.json").write_text(json.dumps(results))
