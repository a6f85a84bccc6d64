"""Students' pages in Chromium, on a fleet with a real worker.

With `SCREENSHOTS=FOLDER`, each page that is checked is also saved there, to be looked at.
"""

import contextlib
import hashlib
import json
import os
import re
import subprocess
import sys
from datetime import timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from callboard.common.clock import utcnow
from callboard.common.ids import random_id
from tests.support.browser import comes_to_show, follow_link, operators_page, watched_page
from tests.support.classes import unzipped, write_tree
from tests.support.programs import needed
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

PHONE = {"width": 375, "height": 740}
DESKTOP = {"width": 1100, "height": 800}
IN_TOKYO = {"timezone_id": "Asia/Tokyo", "locale": "en-GB"}
RIGHT, WRONG = "echo $(($1 + $2))\n", "echo 5\n"
SUMS = """
files = {files}
[[tests]]
name = "Adds small numbers"
run = "sh sum.sh 2 3"
stdout = "5\\n"
points = 6
[[tests]]
name = "Adds large numbers"
run = "sh sum.sh 700 200"
stdout = "900\\n"
points = 4
"""
PARROT = """
[[stages]]
run = "cp said.json results.json"
[results]
format = "gradescope"
"""


class Course:
    """One of its own for each test, with Ada and Bo in a group."""

    def __init__(self, fleet, browser, folder, name):
        self.fleet, self.client, self.name = fleet, fleet.client, name
        self._browser, self._folder = browser, folder
        self.client.courses.create(name)
        self.client.courses.edit(name, time_zone="America/Chicago", slip_days=3)
        self.client.roster.add(name, "ada", name="Ada Okafor", group="Red")
        self.client.roster.add(name, "bo", name="Bo Lindqvist", group="Red")

    def assign(self, name, manifest=None, files=("sum.sh",), **policy):
        manifest = manifest or SUMS.format(files=json.dumps(files))
        autograder = write_tree(self._folder / random_id(), {"callboard.toml": manifest})
        self.client.submissions.put_autograder(self.name, name, autograder)
        self.edit(name, **policy)
        return f"/me/{self.name}/{name}"

    def edit(self, name, **policy):
        self.client.assignments.edit(self.name, name, **policy)

    def link(self, person):
        return self.client.roster.link(self.name, person)["items"][0]["url"]

    @contextlib.contextmanager
    def page_of(self, person, **device):
        with watched_page(self._browser, self.fleet.url, **device) as page:
            follow_link(page, self.link(person))
            yield page

    @contextlib.contextmanager
    def held_up(self):
        """What is handed in meanwhile waits in the queue."""
        self.fleet.terminate("w")
        try:
            yield
        finally:
            self.fleet.start_worker("w", slots=2, wait=False)

    def handed_in(self, name, student="ada"):
        return list(self.client.submissions.history(self.name, name, student))


@pytest.fixture(scope="module")
def staffed(fleet):
    fleet.start_worker("w", slots=2)
    return fleet


@pytest.fixture
def course(staffed, browser, tmp_path, request):
    return Course(staffed, browser, tmp_path, getattr(request, "param", f"cs-{random_id()[:6]}"))


def day(offset):
    """At 23:59 of the course's."""
    return (utcnow().astimezone(ZoneInfo("America/Chicago")) + timedelta(offset)).date().isoformat()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def choose(page, files):
    page.get_by_label("Choose files or a zip").set_input_files(
        [{"name": it, "mimeType": "text/plain", "buffer": files[it].encode()} for it in files]
    )


def drop(page, path):
    """As from a file manager, and beside the target."""
    dragged = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    devtools = page.context.new_cdp_session(page)
    for step in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": step, "x": 9, "y": 99, "data": dragged})


def hand_in(page, files):
    choose(page, files)
    press(page, "Hand in")


def save(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)


def look_at(page, name):
    """On a desktop by day and a phone by night, it passes axe's rules and fits the screen."""
    for device, size, scheme in (("phone", PHONE, "dark"), ("desktop", DESKTOP, "light")):
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=scheme)
        save(page, f"{name}-{device}")
        found = Axe().run(page)
        assert found.violations_count == 0, found.generate_report()
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]


@pytest.mark.parametrize("course", ["cs101"], indirect=True)
def test_a_student_goes_from_a_link_to_an_extension(course):
    course.assign("warm-up", due=day(-9), closes=day(-8))
    course.assign("project", due=day(20), groups=True)
    course.assign("exam", opens=day(30))
    course.assign("sums", due=day(2), closes=day(4), max_submissions=2, late_penalty="10%/day")
    with course.page_of("ada", **IN_TOKYO) as page:
        expect(page.locator(".rows a")).to_have_text(["sums", "project", "warm-up"])
        expect(page.locator(".rows time").first).to_have_text(re.compile(r"1[34]:59 (GMT\+9|JST)"))
        comes_to_show(page, "#zone", "Asia/Tokyo")
        look_at(page, "1-assignments")

        follow(page, "sums")
        hand_in(page, {"notes.txt": "to do"})
        comes_to_show(page, "#refusal", "'sum.sh' is missing")
        expect(page.locator("#problem")).to_be_focused()
        look_at(page, "2-missing-file")
        assert course.handed_in("sums") == []

        with course.held_up():
            hand_in(page, {"sum.sh": WRONG})
            comes_to_show(page, "#outlook", "number 1 in the queue")
            comes_to_show(page, ".files", hashlib.sha256(WRONG.encode()).hexdigest())
            save(page, "3-queued")
        comes_to_show(page, "#announcer", "Graded. 6 out of 10")
        expect(page.locator("#feedback .badge")).to_have_text(["Passed", "Failed"])
        comes_to_show(page, "#feedback details[open]", "900")
        look_at(page, "3-feedback")

        follow(page, "Hand in again")
        comes_to_show(page, "#rules", "1 left")
        with page.context.new_page() as stale:
            stale.goto(page.url)
            hand_in(page, {"sum.sh": RIGHT})
            expect(page.locator("#score b")).to_have_text("10")
            hand_in(stale, {"sum.sh": RIGHT})
            comes_to_show(stale, "#refusal", "all 2 submissions that it allows have been used")
        follow(page, "Back to the assignment")
        comes_to_show(page, "#shut", "all 2 submissions")
        comes_to_show(page, "#grade", "Your latest submission counts")
        expect(page.locator("#history li:has(.badge.good) a")).to_have_text("Submission 2")
        look_at(page, "4-quota-met")

        course.edit("sums", max_submissions=3)
        page.reload()
        course.edit("sums", due=day(-2), closes=day(-1))
        hand_in(page, {"sum.sh": RIGHT})
        comes_to_show(page, "#refusal", "it closed at")
        expect(page.locator("#refusal time")).to_have_text(re.compile(r"1[34]:59"))
        expect(page.locator("#rules time").last).to_have_text(page.inner_text("#refusal time"))
        look_at(page, "5-closed")
        assert len(course.handed_in("sums")) == 2

        course.client.assignments.extend("cs101", "sums", "ada", days=5, reason="Was ill")
        press(page, "Hand in")  # the refusal left the file chosen
        expect(page.locator("h1")).to_have_text("Submission 3")
        expect(page.locator("#score b")).to_have_text("10")
        with page.expect_download() as saved:
            follow(page, "Download your files")
        assert unzipped(saved.value.path()) == {"sum.sh": RIGHT.encode()}
        comes_to_show(page, "#sha256", hashlib.sha256(saved.value.path().read_bytes()).hexdigest())
        follow(page, "Back to the assignment")
        comes_to_show(page, "#rules", "You have an extension")
        expect(page.locator("main")).not_to_contain_text("Was ill")
        look_at(page, "6-extended")
    assert course.client.grades.standing("cs101", "sums", "ada")["grade"]["score"] == 10


def test_a_dropped_folder_is_handed_in_once_by_a_double_click_for_the_group(course, tmp_path):
    path = course.assign("sums", groups=True)
    work = {"sum.sh": WRONG, "lib/a.txt": "a", "stray.txt": "b", ".git/config": "c"}
    folder = write_tree(tmp_path / "work", work)
    with course.page_of("ada") as page, course.page_of("bo") as teammate:
        page.goto(path)
        comes_to_show(page, "#rules", "Bo Lindqvist")
        drop(page, folder)
        press(page, "Remove work/stray.txt")

        (folder / "sum.sh").write_text(RIGHT)
        os.utime(folder / "sum.sh", (1, 1))
        press(page, "Hand in")
        comes_to_show(page, "#problem", "work/sum.sh has changed since you chose it")

        drop(page, folder)
        press(page, "Remove work/stray.txt")
        page.get_by_role("button", name="Hand in").dblclick()
        expect(page.locator(".files li")).to_contain_text(["sum.sh", "lib/a.txt"])
        expect(page.locator(".files li")).to_have_count(2)
        page.reload()
        teammate.goto(path)
        expect(teammate.locator("#grade .score b")).to_have_text("10")
    assert len(course.handed_in("sums")) == 1


def test_the_chosen_files_outlast_an_ended_session_and_a_lost_connection(course):
    path = course.assign("sums")
    with course.page_of("ada") as page, page.context.new_page() as other_tab:
        page.goto(path)
        course.link("ada")  # which ends the session that the old one began
        hand_in(page, {"sum.sh": RIGHT})
        comes_to_show(page, "#refusal", "You are no longer signed in")

        follow_link(other_tab, course.link("bo"))
        press(page, "Hand in")
        comes_to_show(page, "#refusal", "Someone else has signed in")

        follow_link(other_tab, course.link("ada"))
        page.context.set_offline(True)
        press(page, "Hand in")
        comes_to_show(page, "#problem", "The server did not answer")
        page.context.set_offline(False)
        press(page, "Hand in")
        expect(page.locator("h1")).to_have_text("Submission 1")
    assert (len(course.handed_in("sums")), course.handed_in("sums", "bo")) == (1, [])


def test_feedback_arrives_although_web_was_restarted_meanwhile(course):
    with course.page_of("ada") as page:
        page.goto(course.assign("sums"))
        page.clock.install()
        with course.held_up():
            hand_in(page, {"sum.sh": RIGHT})
            comes_to_show(page, "#announcer", "number 1 in the queue")
            course.fleet.kill("web")
            wait_until(lambda: page.clock.run_for(8000) or page.is_visible("#stale"), "a warning")
            course.fleet.revive("web")
        wait_until(lambda: page.clock.run_for(8000) or page.is_visible("#score"), "the score")
        expect(page.locator("#stale")).to_have_count(0)


def test_the_keyboard_alone_hands_in_anyway(course):
    path = course.assign("sums")
    with course.page_of("ada") as page:
        page.on("filechooser", lambda _: None)  # early, as it takes a moment to intercept them
        page.goto(path)
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")  # skips to the content
        page.keyboard.press("Tab")
        page.keyboard.press("Tab")
        expect(page.get_by_label("Choose files or a zip")).to_be_focused()
        with page.expect_file_chooser() as asked:
            page.keyboard.press("Space")
        asked.value.set_files({"name": "a.txt", "mimeType": "text/plain", "buffer": b"a"})
        comes_to_show(page, "#announcer", "1 file is chosen")
        for key in ("Tab", "Tab", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("#problem")).to_be_focused()
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("Submission 1")


def test_it_all_works_without_scripts(course):
    path = course.assign("sums", due=day(2))
    with course.page_of("ada", java_script_enabled=False) as page:
        page.goto(path)
        expect(page.locator("#rules time")).to_have_text(re.compile(r"23:59 C[SD]T"))
        hand_in(page, {"notes.txt": "to do"})
        comes_to_show(page, "#refusal", "'sum.sh' is missing")
        page.get_by_label("Hand in even if files are missing").check()
        hand_in(page, {"notes.txt": "to do"})
        expect(page.locator("h1")).to_have_text("Submission 1")
        course.client.runs.wait(course.handed_in("sums")[0]["run"])
        page.reload()
        expect(page.locator("#score b")).to_have_text("0")


def test_neither_an_autograders_html_nor_a_students_file_runs(course):
    hostile = (
        "<script>alert(1)</script><img src=x onerror=alert(2)><a href='javascript:alert(3)'>a</a>"
        "<form id=upload data-events=/x><button>b</button></form><style>*{top:0}</style><b>c</b>"
    )
    said = {
        "output": hostile,
        "output_format": "html",
        "tests": [
            {"name": hostile, "score": 1, "output": f"[d](javascript:alert(4)) {hostile}"}
            | {"output_format": markup, "status": "failed"}
            for markup in ("md", "ansi", "simple_format", "text")
        ],
    }
    name = "<img src=x onerror=alert(5)>.html"
    with course.page_of("ada") as page:
        page.goto(course.assign("parrot", PARROT))
        hand_in(page, {"said.json": json.dumps(said), name: hostile})
        expect(page.locator("#feedback > .message b")).to_have_text("c")
        comes_to_show(page, ".files", name)
        ran = "main :is(script, style, form, button, [onerror], [src], [href^=javascript])"
        expect(page.locator(ran)).to_have_count(0)

        files = page.request.get(f"{page.url}/files.zip").headers
        assert files["content-disposition"].startswith("attachment")
        assert (files["content-type"], files["x-content-type-options"]) == (
            "application/zip",
            "nosniff",
        )
        assert "script-src 'self';" in page.request.get(page.url).headers["content-security-policy"]


@pytest.mark.parametrize("course", ["-études"], indirect=True)
def test_the_lines_for_a_terminal_work_as_pasted_until_the_token_is_revoked(course, tmp_path):
    needed("curl")
    work = {"sum.sh": RIGHT, "src/it's, $a; b.txt": "odd"}
    course.assign("другое")
    path = course.assign("作业.1", files=list(work))

    def paste(*ids):
        return subprocess.run(
            ["sh", "-c", "\n".join(lines[it] for it in ids)],
            cwd=write_tree(tmp_path / "work", work),
            env={"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "LANG": "C.UTF-8"},
            capture_output=True,
            text=True,
        ).stdout

    with course.page_of("ada", permissions=["clipboard-read", "clipboard-write"]) as page:
        page.goto(path)
        follow(page, "Hand in from a terminal")
        page.get_by_label("Where you will use it").fill("My laptop")
        press(page, "Make a token")
        press(page, "Copy the line with your token")
        comes_to_show(page, "#announcer", "Copied")
        lines = {it: page.locator(f"#{it}-line").inner_text() for it in ("curl", "submit")}
        lines["settings"] = page.evaluate("navigator.clipboard.readText()")
        look_at(page, "7-terminal")
        for line in ("curl", "submit"):
            printed = paste("settings", line)
            assert "Score: 10 / 10" in printed
            assert all(name in printed for name in work)

        page.reload()
        press(page, "Revoke My laptop")  # of which the reload made no second
        expect(page.locator("#tokens")).to_have_count(0)
        assert "the token is not known" in paste("settings", "curl")


def test_staff_view_as_a_student_and_try_what_has_not_opened(course, browser):
    course.assign("sums")
    course.assign("exam", opens=day(30))
    course.client.roster.add(course.name, "grace", role="instructor")
    with operators_page(browser, course.fleet.url) as page:
        page.goto(f"/courses/{course.name}/assignments/exam")
        follow(page, "Try it")
        comes_to_show(page, "main", "Add yourself to the roster")
        look_at(page, "8-not-on-the-roster")

        page.goto(f"/courses/{course.name}/student?student=ada")
        press(page, "View as them")
        comes_to_show(page, "#viewing", "Ada Okafor")
        expect(page.locator(".rows a")).to_have_text(["sums"])
        follow(page, "sums")
        expect(page.get_by_role("button", name="Hand in")).to_be_disabled()
        look_at(page, "9-viewing-as")
        press(page, "Back to the dashboard")
        comes_to_show(page, "h1", "Ada Okafor")

    with course.page_of("grace") as page:
        page.goto(f"/courses/{course.name}/assignments/exam")
        follow(page, "Try it")
        comes_to_show(page, "#trial", "You are staff")
        hand_in(page, {"sum.sh": RIGHT})
        expect(page.locator("#score b")).to_have_text("10")
        follow(page, "The dashboard has every test and the log")
        expect(page).to_have_url(re.compile("/jobs/"))
        comes_to_show(page, "main", "Adds large numbers")
