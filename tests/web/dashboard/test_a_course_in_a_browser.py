"""A course from an empty fleet to a Canvas file, in Chromium, with no command until the end."""

import csv

import pytest
from playwright.sync_api import expect

from tests.support.browser import comes_to_show, operators_page, sign_in
from tests.support.classes import EXAMPLES, zipped

GRADEBOOK = EXAMPLES / "python" / "canvas" / "gradebook.csv"
RIGHT = "echo $(($1 + $2))\n"
DOWNLOAD = {
    "adeyemitola_5101_880101_sum.sh": RIGHT,
    "garcíainés_LATE_5102_880207_sum-1.sh": RIGHT,
    "kowalskijan_5103_880113_sum.sh": "printf %s $(($1 + $2))\n",
    "王芳_5105_880152_sum.sh": "echo 5\n",
    "goneguy_5999_880300_sum.sh": RIGHT,
}
MANIFEST = """
files = ["sum.sh"]
[[tests]]
name = "small"
run = "sh sum.sh 2 3"
stdout = "5\\n"
points = 6
[[tests]]
name = "large"
run = "sh sum.sh 700 200"
stdout = "{large}\\n"
compare = "{compare}"
points = 4
"""


def file(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def autograder(large=900, compare="trimmed"):
    manifest = MANIFEST.format(large=large, compare=compare)
    return file("sum.zip", zipped({"sum/callboard.toml": manifest}))


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def act(page, opener, verb, **fields):
    """Open a dialog, fill in its fields, which are named as in its form, and confirm it."""
    press(page, opener)
    dialog = page.get_by_role("dialog")
    for name, value in fields.items():
        field = dialog.locator(f"[name={name}]")
        field.fill(value) if isinstance(value, str) else field.set_input_files(value)
    with page.expect_navigation():
        press(dialog, verb)


def expect_grades(page, *grades):
    expect(page.locator("#pending")).to_have_count(0)
    expect(page.locator("#grades tbody td:last-child")).to_have_text(list(grades))


def create_the_course(page):
    follow(page, "Courses")
    press(page, "New course")
    page.get_by_placeholder("cs101").fill("cs101")
    page.get_by_label("Time zone").select_option("America/Chicago")
    press(page, "Create")
    follow(page, "Settings")
    act(page, "Add staff", "Make token", name="grace")
    token = page.locator("#secret").inner_text()
    press(page, "Sign out")
    sign_in(page, token)
    follow(page, "Courses")
    follow(page, "cs101")


def load_the_roster(page):
    act(page, "Load roster", "Preview", file=GRADEBOOK)
    expect(page.locator("#counts dd")).to_have_text(["5", "0", "0", "0"])
    press(page, "Apply these changes")
    page.get_by_label("Name or id").fill("ines garcia")
    press(page, "Search")
    expect(page.locator("#people tbody th small")).to_have_text(["igarcia"])


def set_up_the_assignment(page):
    follow(page, "Assignments")
    act(page, "New assignment", "Create", name="word-count")
    solution = file("sum.sh", RIGHT.encode())
    act(page, "Upload autograder", "Upload and check", autograder=autograder(9), solution=solution)
    comes_to_show(page, "#autograder h2 .badge", "Check failed")
    comes_to_show(page, "#trial-1", "It earns only 6 of 10")
    act(page, "Replace", "Upload and check", autograder=autograder(compare="exact"))
    comes_to_show(page, "#autograder h2 .badge", "Check passed")
    page.locator("#policy [name=due]").fill("2026-03-01T23:59")
    page.get_by_label("Late penalty").fill("10%/day")
    press(page, "Save")
    comes_to_show(page, ".head", "Due 2026-03-01 23:59 CST")


def grade_the_download(page):
    follow(page, "Grades")
    act(page, "Grade a download", "Review matches", file=file("submissions.zip", zipped(DOWNLOAD)))
    expect(page.locator("#counts dd:not(.note)")).to_have_text(["4", "1", "1", "0"])
    expect(page.locator("#matches tbody tr").first).to_contain_text("goneguy")
    press(page, "Grade 4 submissions")
    expect_grades(page, "6 / 10", "9 / 10", "6 / 10", "", "10 / 10")


def mend_the_autograder(page):
    follow(page, "Set-up")
    act(page, "Replace", "Upload and check", autograder=autograder())
    comes_to_show(page, "#outdated", "4 students have results from an earlier autograder")
    follow(page, "Choose students")
    page.get_by_label("Select Kowalski, Jan").check()
    act(page, "Regrade", "Regrade")
    expect(page.locator("#counts dd")).to_have_text(["1", "0", "0", "0"])
    expect(page.locator("#changes tbody tr > *")).to_have_text(["Kowalski, Jan", "6", "10", "10"])
    follow(page, "6")
    comes_to_show(page, "#superseded-1", "another grading of the same files does")
    follow(page, "cs101 / word-count")
    follow(page, "Gradebook")
    comes_to_show(page, "#notice-outdated", "3 students")
    act(page, "Regrade", "Regrade")
    expect(page.locator("#counts dd")).to_have_text(["0", "4", "0", "0"])
    follow(page, "Gradebook")


def extend_and_override(page):
    follow(page, "García, Inés")
    comes_to_show(page, ".steps", "1 off for 1 day at 10%/day")
    act(page, "Extend", "Extend", days="2", reason="Was ill")
    comes_to_show(page, ".steps", "due 2026-03-03 23:59 CST (grace: Was ill)")
    follow(page, "cs101 / word-count")
    follow(page, "王, 芳")
    act(page, "Override", "Override", points="7.5", reason="Showed it in the lab")
    comes_to_show(page, ".steps", "Overridden by grace (was 6): Showed it in the lab")
    follow(page, "cs101 / word-count")
    act(page, "Publish", "Publish")
    comes_to_show(page, "h1", "Published")


@pytest.mark.slow
def test_staff_go_from_nothing_to_a_right_canvas_file(browser, own_fleet, tmp_path):
    own_fleet.start_worker("a", slots=2)
    with operators_page(browser, own_fleet.url) as page:
        create_the_course(page)
        load_the_roster(page)
        set_up_the_assignment(page)
        grade_the_download(page)
        mend_the_autograder(page)
        extend_and_override(page)
        expect_grades(page, "7.5 / 10", "10 / 10", "10 / 10", "", "10 / 10")
        expect(page.locator("#notice-outdated")).to_have_count(0)
        act(page, "Fill LMS gradebook", "Continue", file=GRADEBOOK)
        expect(page.locator("#left-out tbody tr > *")).to_have_text(["pnair", "Missing"])
        with page.expect_download() as saved:
            follow(page, "Download the filled file")
        from_the_page = saved.value.path().read_bytes()
        page.goto("/courses/cs101/gradebook")
        expect(page.locator("tbody td:last-child")).to_have_text(["7.5", "10", "10", "0", "10"])

    assert list(csv.reader(from_the_page.decode().splitlines())) == [
        ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", "Word Count (7102)"],
        ["    Points Possible", "", "", "", "", "10"],
        ["Adeyemi, Tola", "5101", "00412001", "tadeyemi", "Lab A", "10"],
        ["García, Inés", "5102", "00412002", "igarcia", "Lab A", "10"],
        ["Kowalski, Jan", "5103", "00412003", "jkowalski", "Lab B", "10"],
        ["王, 芳", "5105", "00412005", "fwang", "Lab B", "7.5"],
    ]
    filled = tmp_path / "filled.csv"
    own_fleet.cli("export", "cs101", "word-count", "--roster", GRADEBOOK, "--gradebook", filled)
    assert filled.read_bytes() == from_the_page
    by_api = own_fleet.client.grades.list("cs101", "word-count")
    assert {line["student"]: line["score"] for line in by_api} == {
        "fwang": 7.5,
        "igarcia": 10,
        "jkowalski": 10,
        "pnair": None,
        "tadeyemi": 10,
    }
    trials = own_fleet.cli_json("assignment", "check", "cs101", "word-count")
    assert [(it["score"], it["problem"]) for it in trials] == [(10, ""), (0, "")]
