"""Callboard's public Python API.

with Client() as callboard:  # CALLBOARD_URL and CALLBOARD_TOKEN
    run = callboard.runs.submit("cs101", "hw1", [{"STUDENT": "ada"}])
    print(callboard.runs.wait(run["id"])["state"])
"""

import os
from typing import Self, cast

from callboard.client.assignments import Assignments
from callboard.client.courses import Courses
from callboard.client.fetches import Fetches
from callboard.client.grades import Grades
from callboard.client.jobs import Jobs
from callboard.client.lti import Lti
from callboard.client.me import Me
from callboard.client.models import Models
from callboard.client.regrades import Regrades
from callboard.client.roster import Roster
from callboard.client.runs import Runs
from callboard.client.schedules import Schedules
from callboard.client.status import Status
from callboard.client.submissions import Submissions
from callboard.client.tokens import Audit, Tokens
from callboard.client.transport import Transport
from callboard.client.webhooks import Webhooks
from callboard.client.workers import Workers
from callboard.common.errors import (
    CallboardError,
    Conflict,
    DeployFailed,
    FilesMissing,
    Forbidden,
    Invalid,
    NotAccepted,
    NotFound,
    Overloaded,
    PredictionFailed,
    TimedOut,
    TooLarge,
    Unauthorized,
    Unavailable,
)
from callboard.settings import Settings, variable

__all__ = [
    "CallboardError",
    "Client",
    "Conflict",
    "DeployFailed",
    "FilesMissing",
    "Forbidden",
    "Invalid",
    "NotAccepted",
    "NotFound",
    "Overloaded",
    "PredictionFailed",
    "TimedOut",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
]


class Client:
    """Safe to share between threads. Every refusal is raised as a `CallboardError`."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = 30,
        retries: int = 3,
        ca_file: str | None = None,
    ) -> None:
        if url is None or token is None:
            settings = Settings.from_env()
            url, token = url or settings.url, token or settings.require("token")
        ca_file = ca_file or os.environ.get(variable("ca_file"))
        self._http = Transport(url, token, timeout=timeout, retries=retries, ca_file=ca_file)
        self.courses = Courses(self._http)
        self.roster = Roster(self._http)
        self.tokens = Tokens(self._http)
        self.audit = Audit(self._http)
        self.assignments = Assignments(self._http)
        self.runs = Runs(self._http)
        self.jobs = Jobs(self._http)
        self.submissions = Submissions(self._http)
        self.me = Me(self._http)
        self.grades = Grades(self._http)
        self.regrades = Regrades(self._http)
        self.schedules = Schedules(self._http)
        self.fetches = Fetches(self._http)
        self.webhooks = Webhooks(self._http)
        self.lti = Lti(self._http)
        self.workers = Workers(self._http)
        self.models = Models(self._http)

    def status(self) -> Status:
        """Workers by status, the queue now and over the last hour, and what needs attention."""
        return cast(Status, self._http.call("GET", "/status"))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
