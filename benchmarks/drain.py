"""Eight graders drain a run over `/api/v1`, beside routes that make one journaled update."""

from collections.abc import Iterator

from benchmarks import _bare, _graders
from benchmarks.harness import Figure, interleaved


def measure() -> Iterator[Figure]:
    with _graders.course() as (system, _), _bare.serving(system) as bare_url:
        rates = interleaved(
            {
                "ours": lambda: _graders.submit_and_drain(system.url, 1000),
                "bare": lambda: _graders.drain(bare_url, 1000),
            },
            repeats=9,
        )
        assert {run["state"] for run in system.client.runs.list()} == {"complete"}
    yield Figure(
        "drain of 1,000", rates["ours"], "jobs/s", rates["bare"], "bare routes", at_least=0.45
    )
