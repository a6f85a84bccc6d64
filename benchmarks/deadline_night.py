"""1,000 students each hand in and watch their result, in the two minutes before the close.

One web process serves them, and a worker grades on the same cores. They come at random, ever more
densely, up to twice the mean rate. There is a night for the API, and one for the pages.
`BENCHMARK_STUDENTS` shortens them and keeps the rates.
"""

import asyncio
import json
import os
import random
import re
import statistics
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import NamedTuple
from urllib.parse import urlsplit

import psutil
import urllib3

from benchmarks.harness import Figure
from callboard.access import sessions
from callboard.common.clock import utcnow
from callboard.common.documents import Json
from callboard.local.system import System, throwaway
from callboard.processes import open_files
from callboard.settings import Settings, variable
from callboard.store import Store
from web.sign_in import cookies, forms

_STUDENTS = int(os.environ.get("BENCHMARK_STUDENTS", 1000))
_SECONDS = 120 * _STUDENTS / 1000
_LAST_MOMENT = 0.5  # seconds before the close
_PATIENCE = 900  # seconds, for a result
_EARLIER_ASSIGNMENTS = 8  # whose slip days are looked up
_MANIFEST = """
files = ["main.py", "report.txt"]
max_score = 1000
[[stages]]
run = ["python3", "main.py"]
[results]
format = "gradescope"
"""
# Each earns a score of their own, so a result that reached the wrong student would be seen.
_PROGRAM = """import json
tests = [{{"name": f"test {{n}}", "status": "passed", "output": "fine " * 20}} for n in range(20)]
json.dump({{"score": {score}, "tests": tests}}, open("results.json", "w"))
"""


@dataclass
class Visit:
    token: str
    session: str
    score: int
    arrives: float  # seconds into the night, and by `time.monotonic` once that has begun
    receipt_seconds: float | None = None
    result_seconds: float | None = None  # None unless it was their own
    late: bool = False

    def seconds(self) -> float:
        """Since the student meant to send, so that a slow client flatters nothing."""
        return time.monotonic() - self.arrives


class Reply(NamedTuple):
    head: str
    body: str


Form = list[tuple[str, str | tuple[str, str]]]
Way = Callable[[str, Visit], Awaitable[None]]


def measure() -> Iterator[Figure]:
    open_files.allow_many()
    for name, way in {"the API": _by_api, "the pages": _by_pages}.items():
        for figure in _measure(way):
            yield replace(figure, name=f"{name}: {figure.name}")


def _measure(way: Way) -> Iterator[Figure]:
    with throwaway() as system:
        visits = _set_up(system)
        before = _web_cpu_seconds(system)
        asyncio.run(_night(system, visits, way))
        spent = _web_cpu_seconds(system) - before
        grades = {it["student"]: it for it in system.client.grades.list("bench", "hw")}
    taken = [(it, grades[f"s{it.score}"]) for it in visits if it.receipt_seconds is not None]
    lost = sum(it.result_seconds is None or line["score"] != it.score for it, line in taken)
    late = sum(it.late or line["late"] for it, line in taken)
    yield Figure(f"of {_STUDENTS:,} students, refused", len(visits) - len(taken), "", at_most=0)
    yield Figure("lost", lost, "", at_most=0)
    yield Figure("made late", late, "", at_most=0)
    receipts = _percentiles([it.receipt_seconds for it in visits])
    yield Figure("half have their receipt within", 1000 * receipts[49], "ms")
    yield Figure("99% have their receipt within", 1000 * receipts[98], "ms", at_most=1000)
    results = _percentiles([it.result_seconds for it in visits])
    yield Figure("99% have their result within", results[98], "s")
    yield Figure("web's processor time for each, grading included", 1000 * spent / _STUDENTS, "ms")


def _percentiles(seconds: list[float | None]) -> list[float]:
    waits = [_PATIENCE if each is None else each for each in seconds]
    return statistics.quantiles(waits, n=100, method="inclusive")


def _web_cpu_seconds(system: System) -> float:
    top = psutil.Process(system.roles["web"].pid)
    return sum(sum(each.cpu_times()[:2]) for each in [top, *top.children(recursive=True)])


def _set_up(system: System) -> list[Visit]:
    client, folder = system.client, system.folder
    system.start_worker("bench", "--slots", len(os.sched_getaffinity(0)))
    client.courses.create("bench")
    client.courses.edit("bench", slip_days=3)
    numbers = range(1, _STUDENTS + 1)
    (folder / "roster.csv").write_text("netid\n" + "".join(f"s{n}\n" for n in numbers))
    client.roster.load("bench", folder / "roster.csv")
    (folder / "hw").mkdir()
    (folder / "hw/callboard.toml").write_text(_MANIFEST)
    for week in range(_EARLIER_ASSIGNMENTS + 1):
        name, due = f"week{week}" if week else "hw", utcnow() - timedelta(weeks=week)
        client.submissions.put_autograder("bench", name, folder / "hw")
        client.assignments.edit("bench", name, due=due.isoformat(), late_penalty="10%/day")
    tokens = [client.tokens.create("student", course="bench", student=f"s{n}") for n in numbers]
    system.wait_for_workers("bench")
    chance = random.Random(0)
    moments = [chance.triangular(0, _SECONDS, _SECONDS) for _ in numbers]
    with Store.opened(Settings(mongodb_url=system.env[variable("mongodb_url")])) as store:
        return [
            Visit(it["token"], sessions.begin(store, it["token"], now=utcnow()), n, moment)
            for it, n, moment in zip(tokens, numbers, moments, strict=True)
        ]


async def _night(system: System, visits: list[Visit], way: Way) -> None:
    begins, close = time.monotonic(), utcnow() + timedelta(seconds=_SECONDS + _LAST_MOMENT)
    moment = close.isoformat()
    system.client.assignments.edit("bench", "hw", due=moment, closes=moment, max_submissions=5)
    for visit in visits:
        visit.arrives += begins
    await asyncio.gather(*(_visit(system.url, it, way) for it in visits))


async def _visit(url: str, visit: Visit, way: Way) -> None:
    await asyncio.sleep(-visit.seconds())
    try:
        async with asyncio.timeout(_PATIENCE):
            await way(url, visit)
    except OSError as error:  # a time-out is one too
        print(f"  s{visit.score}: {error!r}")


async def _by_api(url: str, visit: Visit) -> None:
    call = partial(_call, url, f"Authorization: Bearer {visit.token}")
    route = "/api/v2/me/courses/bench/assignments/hw/submissions"
    receipt = json.loads((await call(route, _files(visit))).body)
    visit.receipt_seconds, visit.late = visit.seconds(), receipt["late"]
    own = f"/api/v2/me/submissions/{receipt['id']}"
    events = (await call(f"{own}/stream")).body
    result: Json = json.loads((await call(own)).body)
    if "event: end" in events and result["score"] == visit.score:
        visit.result_seconds = visit.seconds()


async def _by_pages(url: str, visit: Visit) -> None:
    """What the page's script sends. The receipt is the page to which that leads."""
    call = partial(_call, url, f"Cookie: {cookies.COOKIE}={visit.session}\r\nX-Requested-With: js")
    form = [("csrf", forms.csrf_for(visit.session)), ("key", "first"), *_files(visit)]
    (own,) = re.findall(r"Location: (\S+)", (await call("/me/bench/hw", form)).head)
    page = (await call(own)).body
    visit.receipt_seconds = visit.seconds()
    if "data-events" in page:
        await call(f"{own}/events")
        page = (await call(own)).body
    if f"<b>{visit.score}</b>" in page:
        visit.result_seconds = visit.seconds()


def _files(visit: Visit) -> Form:
    program, report = _PROGRAM.format(score=visit.score), random.randbytes(10_000).hex()
    return [("file", ("main.py", program)), ("file", ("report.txt", report))]


async def _call(url: str, credentials: str, path: str, form: Form | None = None) -> Reply:
    """Raw, to take little of the cores under test. HTTP/1.0 ends a reply by hanging up."""
    body, kind = urllib3.encode_multipart_formdata(form) if form else (b"", "text/plain")
    head = (
        f"{'POST' if form else 'GET'} {path} HTTP/1.0\r\nHost: {urlsplit(url).netloc}\r\n"
        f"{credentials}\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    reader, writer = await asyncio.open_connection(urlsplit(url).hostname, urlsplit(url).port)
    with closing(writer):
        writer.write(head.encode() + body)
        reply = Reply(*(await reader.read()).decode().partition("\r\n\r\n")[::2])
    if reply.head[9:12] not in ("200", "201"):
        raise ConnectionError(reply.head[:12], reply.body[:200])
    return reply
