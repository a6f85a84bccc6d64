"""Every listing and page, with 100,000 jobs and 1,000 workers beside 1,000 and 10.

Requests go through the whole Flask app to a real MongoDB and Redis, with no HTTP server to add the
same time to both sides. The API is asked for 10 rows; the dashboard shows its usual 25, or as many
as there are.
"""

import functools
from collections.abc import Iterator
from datetime import datetime

from flask.testing import FlaskClient

from benchmarks import _records
from benchmarks.harness import Figure, interleaved, timed
from callboard.access import sessions
from callboard.common.clock import utcnow
from callboard.grading import summaries
from callboard.status import minutes
from callboard.store import Store
from tasks.dispatch import Dispatcher
from web.app import create_app
from web.context import Services
from web.sign_in.cookies import COOKIE

_LARGE_RUN = 10_000
_ASSIGNMENT = "/api/v2/courses/cs1/assignments/{assignment}"
_LISTINGS = [
    *(f"/api/v2/{name}?" for name in ("workers", "runs", "courses", "tokens", "audit")),
    "/api/v2/workers?alive=true&",
    "/api/v2/runs?course=cs1&",
    "/api/v2/runs?state=complete&",
    "/api/v2/runs?assignment={assignment}&",
    "/api/v2/runs/{run}/jobs?",
    "/api/v2/runs/{run}/jobs?status=host_error&",
    "/api/v2/runs/{run}/jobs?worker=w0000&",
    "/api/v2/courses/cs1/assignments?",
    f"{_ASSIGNMENT}/grades?",
]
PAGES = [
    "/",
    "/workers",
    "/workers?status=cooling",
    "/workers/w0000",
    "/runs",
    "/runs?state=failed",
    "/runs/{run}",
    "/runs/{run}?student=s0004",
    "/runs/{busy_run}",
    "/jobs/{job}",
    "/jobs/{waiting_job}",
    "/models",
    "/models/m000",
    "/api/v2/status",
    "/api/v2/models?limit=10",
    f"{_ASSIGNMENT}/submissions?student=s00004",
    *(f"{listing}limit=10" for listing in _LISTINGS),
]


def measure() -> Iterator[Figure]:
    now = utcnow()
    with _records.stores() as (small, large, dispatcher):
        _records.fill(small, 1, now)
        _records.fill(large, 100, now)
        sides = {"small": Site(small, dispatcher, now), "large": Site(large, dispatcher, now)}
        for page in PAGES:
            yield _compared(page, page, sides, at_most=2)
        # These are not pages of a list: each sums up all that there is.
        yield _compared("/metrics", "/metrics", sides)
        sides["large"].names |= {"run": _records.add_large_run(large, _LARGE_RUN, now)}
        sides["large"].names |= {"assignment": "large"}
        of_large_run = f", of {_LARGE_RUN:,} students and not {_records.CLASS_SIZE}"
        for page, at_most in {
            "/api/v2/runs/{run}/jobs?limit=10": 2,
            "/runs/{run}": None,  # after the first look, which reads the results
            f"{_ASSIGNMENT}/grades?limit=10": 2,
            f"{_ASSIGNMENT}/grades?limit=10&after=s00050&run={{run}}": 2,
        }.items():
            yield _compared(page + of_large_run, page, sides, at_most=at_most)
        looks = {side: timed(site.first_look_at_run) for side, site in sides.items()}
        first = interleaved(looks, repeats=21)
        yield Figure("that run's first look", first["large"], "ms", first["small"], "the small")
        sweep = interleaved({"": timed(lambda: minutes.sweep(large, now=now))}, repeats=5)
        yield Figure("the sweep that counts for the overview, once an interval", sweep[""], "ms")


class Site:
    """The operator's view of a filled store, just after a sweep."""

    def __init__(self, store: Store, dispatcher: Dispatcher, now: datetime) -> None:
        minutes.sweep(store, now=now)
        app = create_app(Services(store, dispatcher, lambda: now))
        self._client: FlaskClient = app.test_client()
        self._client.set_cookie(COOKIE, sessions.begin(store, store.settings.token, now=now))
        self._client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {store.settings.token}"
        done = store.jobs.find_one({"assignment": "hw0-1"})
        waiting = store.jobs.find_one({"assignment": "hw0-0", "index": 50})
        self.names = {
            "assignment": done["assignment"],
            "run": done["run"],
            "job": done["_id"],
            "busy_run": waiting["run"],
            "waiting_job": waiting["_id"],
        }

    def get(self, page: str) -> None:
        reply = self._client.get(page.format(**self.names))
        assert reply.status_code == 200, f"{page}: {reply.text}"

    def first_look_at_run(self) -> None:
        summaries._results.cache_clear()  # as when one more job has finished
        self.get("/runs/{run}")


def _compared(name: str, page: str, sides: dict[str, Site], at_most: int | None = None) -> Figure:
    trials = {side: timed(functools.partial(site.get, page)) for side, site in sides.items()}
    medians = interleaved(trials, repeats=21, warm_up=2)
    return Figure(name, medians["large"], "ms", medians["small"], "the small", at_most=at_most)
