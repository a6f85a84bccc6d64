import zipfile
from dataclasses import replace
from datetime import timedelta

import pytest

from callboard.common.messages import FilesDue, LookupDue
from callboard.courses.policy_edits import edit
from callboard.grading import scheduled
from callboard.grading.git import fetching, requests
from callboard.store import files
from tests.support.git_host import git_host


class Course:
    """`cs1/hw`, due on 10 January at noon, with the test in control's place."""

    def __init__(self, hw, store, clock, host):
        self.hw, self.store, self.clock = hw, store, clock
        self.call("PUT", "/api/v2/courses/cs1/roster", data="netid,group\nada,Red\nbob,Red\ncy,\n")
        self.policy(due="2026-01-10 12:00", repository=host.pattern)

    def call(self, method, route, json=None, **options):
        route = route if route.startswith("/") else f"{self.hw.route}/{route}"
        reply = self.hw.staff.open(route, method=method, json=json, **options)
        assert reply.status_code < 300, reply.text
        return reply.json if reply.data else None

    def policy(self, **changes):
        edit(self.store, "cs1", "hw", changes, now=self.clock())

    def ask(self, student="ada", ref=None, key=None):
        self.clock.advance(1)
        return requests.ask(self.store, "cs1", "hw", student, ref, key, now=self.clock()).value

    def work(self, *kinds):
        """Does what sweeps call for, or only the lookups or the files."""
        steps = {LookupDue: fetching.look_up, FilesDue: fetching.fetch_files}
        for kind in kinds or steps:
            for message in fetching.sweep(self.store, now=self.clock()):
                if isinstance(message, kind):
                    list(steps[kind](self.store, message.fetch, self.clock))

    def hand_in(self, student="ada", ref=None):
        asked = self.ask(student, ref)
        self.work()
        return next(each for each in self.fetches(student) if each["id"] == asked["_id"])

    def reach(self, moment, *kinds):
        self.clock.now = moment + timedelta(seconds=1)
        scheduled.sweep(self.store, now=self.clock())
        self.work(*kinds)

    def fetches(self, student=None, **query):
        """Newest first, as staff see them."""
        query |= {"student": student} if student else {}
        return self.call("GET", "fetches", query_string=query)["items"]

    def standing(self, student="ada"):
        return self.call("GET", "standing", query_string={"student": student})

    def commits(self, student="ada"):
        return [each["commit"] for each in self.standing(student)["submissions"]][::-1]

    def zip_of(self, student="ada"):
        file = self.standing(student)["submissions"][0]["file"]
        return zipfile.ZipFile(files.open_file(self.store, file["id"]))

    def files(self, student="ada"):
        with self.zip_of(student) as zipped:
            return {name: zipped.read(name).decode() for name in zipped.namelist()}

    def concerns(self):
        found = self.call("GET", "/api/v2/status")["attention"]
        return [each["text"] for each in found if each["subject"] == "fetches"]


@pytest.fixture
def host(tmp_path):
    with git_host(tmp_path / "host") as host:
        yield host


@pytest.fixture
def settings(settings, host):
    return replace(settings, **host.settings)


@pytest.fixture
def course(hw, store, clock, host):
    return Course(hw, store, clock, host)
