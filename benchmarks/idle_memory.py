"""What `callboard up --workers 1` and its worker host take while there is nothing to do."""

from collections.abc import Iterator

from benchmarks import _up
from benchmarks.harness import Figure


def measure() -> Iterator[Figure]:
    with _up.running() as (up, _):
        parts = _up.idle_megabytes(up)
    yield Figure("an idle worker host (PSS)", parts["worker"], "MB", at_most=160)
    yield Figure("idle `callboard up --workers 1` (PSS)", sum(parts.values()), "MB", at_most=450)
    for role, megabytes in parts.items():
        yield Figure(f"  of which {role}", megabytes, "MB")
