"""Chromium with third-party cookies blocked, and an LMS that frames us from another site."""

import contextlib

import pytest
from playwright.sync_api import expect, sync_playwright

from callboard.common.clock import utcnow
from callboard.lti import turns
from tests.support import classes
from tests.support.api import OPERATOR_TOKEN, client_with
from tests.support.browser import QUIET, WAIT_MS, served
from tests.support.lms import INSTRUCTOR, Lms
from tests.support.programs import needed
from web.context import Services

BLOCKING = ["--test-third-party-cookie-phaseout", "--block-third-party-cookies"]
SETS_A_COOKIE = "document.cookie = 'a=1; SameSite=None; Secure'; document.cookie"

pytestmark = pytest.mark.slow


@pytest.fixture
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=needed("chromium"), args=QUIET + BLOCKING)


@contextlib.contextmanager
def visit(chromium, url, **options):
    """The LMS's page, and the window that the button in its frame opens."""
    with chromium.new_context(**options) as context:
        complaints = []
        context.set_default_timeout(WAIT_MS)
        context.on("weberror", complaints.append)
        context.on("console", lambda it: "Security Policy" in it.text and complaints.append(it))
        page = context.new_page()
        page.goto(url)
        assert page.frames[1].evaluate(SETS_A_COOKIE) == ""
        with context.expect_page() as opened:
            page.frames[1].get_by_role("button", name="Open Callboard").click()
        yield page, opened.value
    assert complaints == []


def test_tying_choosing_and_entering_work_from_a_frame_without_cookies(
    chromium, shared_app, real_store, dispatcher, tmp_path
):
    shared_app.extensions["callboard"] = Services(real_store, dispatcher)
    operator, course = client_with(shared_app, OPERATOR_TOKEN), "/api/v2/courses/cs1"
    token = operator.post("/api/v2/courses", json={"name": "cs1"}).json["token"]
    for name in ("hw1", "hw2"):
        autograder = classes.zipped(classes.SHELL_AUTOGRADER)
        operator.put(f"{course}/assignments/{name}/autograder", data=autograder)
    operator.patch(f"{course}/assignments/hw1/policy", json={"due": "2099-02-02"})
    phone = {"viewport": {"width": 390, "height": 760}}

    def look(page, name):
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        page.screenshot(path=tmp_path / f"{name}.png")

    with served(shared_app) as url, Lms(tool_url=url) as lms:
        operator.put("/api/v2/lti/platforms/campus", json=lms.registration)
        lms.enrol("prof", INSTRUCTOR)
        lms.enrol("ada")

        with visit(chromium, lms.framing("ada"), **phone) as (page, window):
            expect(window.get_by_role("alert")).to_contain_text("not tied to a course")
            look(page, "framed")
            look(window, "refused")

        with visit(chromium, lms.framing("prof", choosing=True), **phone) as (page, window):
            window.get_by_label("Course in Callboard").fill("cs1")
            window.get_by_label("Its admin token").fill(token)
            look(window, "tie")
            window.keyboard.press("Enter")
            window.get_by_role("checkbox", name="hw1").check()
            look(window, "choose")
            with window.expect_event("close"):
                window.get_by_role("button", name="Add to the LMS").click()
            expect(page.frame_locator("iframe").locator("#added")).to_have_text("Added 1")

        with visit(chromium, lms.framing("ada", "hw1")) as (_, window):
            window.wait_for_url(f"{url}/me/cs1/hw1")
            expect(window.locator("h1")).to_contain_text("hw1")

        override = {"student": "ada", "score": 8, "reason": "oral"}
        operator.post(f"{course}/assignments/hw1/overrides", json=override)
        operator.post(f"{course}/assignments/hw1/publish", json={"published": True})
        operator.post(f"{course}/roster", json={"id": "cy"})
        lms.users["ada"].status = "Inactive"
        turns.take(real_store, real_store.lti_ties.find_one()["_id"], utcnow)

        with visit(chromium, lms.framing("prof")) as (_, window):
            window.get_by_role("link", name="LMS", exact=True).click()
            expect(window.locator("#scores")).to_contain_text("Not a student of the course")
            look(window, "dashboard")
            window.set_viewport_size(phone["viewport"])
            look(window, "dashboard-phone")
