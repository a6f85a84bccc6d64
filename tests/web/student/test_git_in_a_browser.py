"""Handing in from git in Chromium, as a student and as staff. It takes `SCREENSHOTS` too."""

import os
from datetime import timedelta
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from callboard.common.clock import utcnow
from tests.support.browser import comes_to_show, follow_link, operators_page, watched_page
from tests.support.classes import SHELL_AUTOGRADER, write_tree
from tests.support.fleet import Fleet
from tests.support.git_host import git_host

pytestmark = pytest.mark.slow

STAFF_PAGE = "/courses/cs1/assignments/hw"


@pytest.fixture
def host(tmp_path):
    with git_host(tmp_path / "host") as host:
        yield host


@pytest.fixture
def fleet(mongodb_server, host, tmp_path):
    with Fleet(mongodb_server, **host.settings) as fleet:
        fleet.start_worker("w")
        fleet.client.courses.create("cs1")
        for student in ("ada", "bob"):
            fleet.client.roster.add("cs1", student)
        autograder = write_tree(tmp_path / "autograder", SHELL_AUTOGRADER)
        fleet.client.submissions.put_autograder("cs1", "hw", autograder)
        yield fleet


def look_at(page, name):
    for device, width in (("phone", 375), ("desktop", 1100)):
        page.set_viewport_size({"width": width, "height": 740})
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"git-{name}-{device}.png", full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    if "/me/" in page.url:
        found = Axe().run(page)
        assert found.violations_count == 0, found.generate_report()


def ask_for(page, ref):
    page.goto("/me/cs1/hw")
    page.get_by_label("Branch, tag or commit").fill(ref)
    page.keyboard.press("Enter")


def test_a_student_hands_in_through_an_outage_and_staff_mend_a_missing_tip(fleet, host, browser):
    commit = host.push("ada", {"answer.sh": "echo 7", "lib": ("160000", "1" * 40)})
    with (
        operators_page(browser, fleet.url) as staff,
        watched_page(browser, fleet.url) as ada,
    ):
        staff.goto(f"{STAFF_PAGE}/setup")
        staff.get_by_text("Handing in from git").click()
        staff.get_by_label("Repository").first.fill(host.pattern)
        staff.locator("#policy").get_by_role("button", name="Save").click()
        expect(staff.locator("#saved")).to_be_visible()
        look_at(staff, "setup")

        follow_link(ada, fleet.client.roster.link("cs1", "ada")["items"][0]["url"])
        ask_for(ada, "<mian>")
        comes_to_show(ada, "#outlook", "no branch or tag '<mian>'")
        look_at(ada, "refused")
        ada.goto("/me/cs1/hw")
        comes_to_show(ada, "#from-git", "Not taken")
        look_at(ada, "assignment")

        host.push("ada", {"notes.txt": "to do"}, branch="draft")
        ask_for(ada, "draft")
        comes_to_show(ada, "#outlook", "answer.sh")
        comes_to_show(ada, "#outlook", "It was not taken")
        comes_to_show(ada, "#outlook", "tick “Take the commit even if files are missing”")

        host.trouble = 503
        ask_for(ada, "")
        comes_to_show(ada, "#outlook", "Callboard keeps trying")
        look_at(ada, "waiting")
        host.trouble = None
        comes_to_show(ada, "#score", "7")
        comes_to_show(ada, "#commit", commit)
        comes_to_show(ada, "#receipt", "Submodules are not fetched")
        look_at(ada, "receipt")

        fleet.client.assignments.edit("cs1", "hw", due=(utcnow() - timedelta(hours=1)).isoformat())
        fleet.client.schedules.add("cs1", "hw")
        staff.goto("/")
        comes_to_show(staff, ".concerns", "of cs1/hw could not be taken from git")
        staff.get_by_role("link", name="See them").click()
        bob = staff.get_by_role("row").filter(has=staff.get_by_role("link", name="bob"))
        expect(bob).to_contain_text("does not exist")
        look_at(staff, "attention")

        host.push("bob", {"answer.sh": "echo 3"})
        bob.get_by_role("button", name="Retry").first.click()
        staff.get_by_role("dialog").get_by_role("button", name="Retry").click()
        expect(bob).to_contain_text("Taken")
        expect(bob).to_contain_text("may hold later pushes")
        look_at(staff, "list")
        staff.goto(STAFF_PAGE)
        comes_to_show(staff, "#fetches", "could not be taken from git")
        look_at(staff, "grades")
        staff.goto("/courses/cs1/student?student=ada&assignment=hw")
        comes_to_show(staff, "main", f"From git, {commit[:10]}")
