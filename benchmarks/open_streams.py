"""Graders' calls with 2,000 streams open on waiting jobs, each of which every hand-out moves."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from http.client import HTTPResponse
from itertools import islice

from benchmarks import _graders
from benchmarks.harness import Figure, interleaved
from callboard.processes import open_files

_STREAMS = 2000
_TRIAL = 2000  # jobs: long enough for every stream to be told its position
_REPEATS = 5
_MOST_LINES = 1000


def measure() -> Iterator[Figure]:
    open_files.allow_many()
    with _graders.course() as (quiet, _), _graders.course() as (watched, _), ExitStack() as opened:
        for system in (quiet, watched):
            _graders.submit(system.url, _TRIAL * (_REPEATS + 1))
            last_run = _graders.submit(system.url, _STREAMS)
        with closing(_graders.connect(watched.url)) as connection:
            status = _graders.call(connection, f"grading_run_status/bench/{last_run}")
        streams = [_open(opened, watched.url, job) for job in status["student_jobs_state"]]
        times = interleaved(
            {
                "watched": lambda: _milliseconds_a_call(watched.url),
                "quiet": lambda: _milliseconds_a_call(quiet.url),
            },
            repeats=_REPEATS,
        )
        for place, stream in enumerate(streams):
            last_word = f'data: {{"type": "position", "data": {place}}}\n'.encode()
            assert last_word in islice(stream, _MOST_LINES)  # reads until it comes
    yield Figure(
        "a call with 2,000 open streams",
        times["watched"],
        "ms",
        times["quiet"],
        "none",
        at_most=1.2,
    )


def _open(opened: ExitStack, url: str, job_id: str) -> HTTPResponse:
    connection = opened.enter_context(closing(_graders.connect(url)))
    headers = {"Authorization": f"Bearer {_graders.TOKEN}"}
    connection.request("GET", f"/api/v1/stream/bench/{job_id}", headers=headers)
    stream = opened.enter_context(connection.getresponse())
    assert stream.status == 200, stream.read()
    return stream


def _milliseconds_a_call(url: str) -> float:
    calls_a_second = 2 * _graders.drain(url, _TRIAL)
    return 1000 * len(_graders.GRADERS) / calls_a_second
