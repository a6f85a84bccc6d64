"""A course and its LMS, with the app in the test's own process and browsers that run no script."""

import contextlib
from urllib.parse import urlsplit

import requests
from bs4 import BeautifulSoup

from callboard.access import tokens
from callboard.lti import ties, turns
from callboard.lti.claims import Launch, Member
from callboard.protocol.roles import Role
from tests.support import classes
from tests.support.api import CLUSTER_TOKEN, OPERATOR_TOKEN, client_with
from tests.support.lms import INSTRUCTOR, Lms, key_pair

TOOL = "http://localhost"  # as the test client calls the app; nothing listens there
COURSE = "/api/v2/courses/cs1"
TOP = {"Sec-Fetch-Dest": "document"}


def fields_of(html):
    inputs = BeautifulSoup(html, "html.parser").select("input[type=hidden]")
    return {each["name"]: each["value"] for each in inputs}


def refusal(reply):
    assert reply.status_code >= 400, reply.location
    assert "callboard_session" not in reply.headers.get("Set-Cookie", "")
    return BeautifulSoup(reply.text, "html.parser").select_one("[role=alert]").get_text()


def give_key(store):
    """Making one is slow."""
    public, private = key_pair("tool")
    store.lti_keys.insert_one({"_id": "tool", "public": public, "private": private})


def tie_without_services(store, platform, course, now):
    """For tests that need a tie, and no LMS. Gives its id."""
    member = Member("1", Role.INSTRUCTOR, "Prof", "prof", "", "")
    launch = Launch(platform, "d", "c1", "Computing", member, "", "", "", "", "", None)
    return ties.tie(store, launch, tokens.identify(store, OPERATOR_TOKEN), course, now=now)["_id"]


class Browser:
    def __init__(self, app):
        self.http = app.test_client()

    def begin(self, url):
        """Gives the fields that the LMS would have it post."""
        sent = self.http.get(url.removeprefix(TOOL), headers=TOP)
        assert sent.status_code == 303, sent.text
        assert urlsplit(sent.location).hostname == "localhost"
        page = requests.get(sent.location, timeout=30)
        assert page.ok, page.text
        return fields_of(page.text)

    def finish(self, fields):
        return self.http.post("/lti/launch", data=fields)

    def launch(self, url):
        return self.finish(self.begin(url))

    def fill_in(self, path, **typed):
        return self.http.post(path, data=fields_of(self.http.get(path).text) | typed)


class School:
    def __init__(self, app, store, clock, lms):
        self.app, self.store, self.clock, self.lms = app, store, clock, lms
        self.operator = client_with(app, OPERATOR_TOKEN)
        self.token = self.call("POST", "/api/v2/courses", {"name": "cs1"})["token"]
        self.call("PUT", "/api/v2/lti/platforms/campus", lms.registration)
        self.worker = classes.Worker(client_with(app, CLUSTER_TOKEN))
        lms.enrol("prof", INSTRUCTOR, contexts=["c1", "c2"])

    def call(self, method, path, body=None, **options):
        """`path` is the course's, unless it begins with `/api`."""
        self.clock.advance(0.01)
        path = path if path.startswith("/api") else COURSE + path
        reply = self.operator.open(path, method=method, json=body, **options)
        assert reply.status_code < 300, reply.text
        return reply.json if reply.data else None

    def launch(self, login, link=None, **options):
        """In a new browser, which is then `self.browser`."""
        self.browser = Browser(self.app)
        return self.browser.launch(self.lms.click(login, link, **options))

    def tie(self, context="c1", course="cs1", token=None):
        page = self.launch("prof", context=context).location
        return self.browser.fill_in(page, course=course, token=token or self.token)

    def assign(self, name, **policy):
        autograder = classes.zipped(classes.SHELL_AUTOGRADER)
        self.operator.put(f"{COURSE}/assignments/{name}/autograder", data=autograder)
        if policy:
            self.call("PATCH", f"/assignments/{name}/policy", policy)

    def choose(self, *names, context="c1", **typed):
        """Deep linking, from the LMS's request to its taking the answer."""
        page = self.launch("prof", choosing=True, context=context).location
        points = {f"points/{name}": "10" for name in names}
        answer = self.browser.fill_in(page, assignment=list(names), **points | typed)
        assert answer.status_code == 200, answer.text
        url = BeautifulSoup(answer.text, "html.parser").form["action"]
        assert url.startswith(self.lms.url)
        assert requests.post(url, fields_of(answer.text), timeout=30).ok

    def hand_in(self, student, name, score, **grade):
        query = {"student": student, "filename": "answer.sh"}
        path = f"{COURSE}/assignments/{name}/submissions"
        self.clock.advance(0.01)
        reply = self.operator.post(path, query_string=query, data=f"echo {score}")
        assert reply.status_code < 300, reply.text
        self.worker.report(self.worker.claim(), score=score, **grade)

    def sync(self, seconds=61, **options):
        """What control does once that long has passed."""
        for due in turns.sweep(self.store, now=self.clock.advance(seconds)):
            turns.take(self.store, due.tie, self.clock, **options)

    def roster(self, **query):
        people = self.call("GET", "/roster", query_string=query)["items"]
        return {person["id"]: person for person in people}


@contextlib.contextmanager
def school_with(kind, app, store, clock):
    give_key(store)
    keys = app.test_client().get("/lti/jwks").json
    with Lms(tool_url=TOOL, kind=kind, clock=clock, tool_keys=keys) as lms:
        yield School(app, store, clock, lms)
