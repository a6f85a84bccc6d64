"""An open page says what is down, and how old its figures are."""

import re

import pytest
from playwright.sync_api import expect

from callboard.status import readings
from tests.support.browser import comes_to_show, operators_page
from tests.support.fleet import Fleet
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

AGE = r"\d+ (s|min)"


@pytest.fixture(scope="module")
def fleet(browser):
    with Fleet() as fleet:
        fleet.client.courses.create("cs1")
        stage = {"image": "host", "entrypoint": ["true"]}
        fleet.client.assignments.put("cs1", "hw", {"student_pipeline": [stage]})
        wait_until(lambda: readings.kept_at(fleet.store), "the first sweep")
        yield fleet


@pytest.fixture
def page(browser, fleet):
    with operators_page(browser, fleet.url) as page:
        page.goto("/workers")
        comes_to_show(page, "#live", "Live")
        yield page


@pytest.mark.parametrize(
    ("server", "banner", "word"),
    [
        ("control", f"Control or beat is down: no sweep has run (for {AGE}|yet)", "Degraded"),
        ("redis", f"Redis can't be reached.* from {AGE} ago", "Degraded"),
        ("mongodb", f"MongoDB can't be reached. What you see is from {AGE} ago", "Reconnecting"),
    ],
)
def test_a_page_names_the_server_that_is_down_until_it_is_back(page, fleet, server, banner, word):
    fleet.pause(server)
    try:
        comes_to_show(page, "#banner", re.compile(banner))
        comes_to_show(page, "#live", word)
    finally:
        fleet.resume(server)

    comes_to_show(page, "#live", "Live")
    expect(page.locator("#banner p:visible")).to_have_count(0)


def test_a_page_with_nothing_left_to_update_says_so_too_and_so_does_status(page, fleet):
    run = fleet.client.runs.submit("cs1", "hw", [{}])["id"]
    fleet.client.runs.cancel(run)
    page.goto(f"/runs/{run}")
    expect(page.locator("#live")).to_be_hidden()

    fleet.kill("redis")

    comes_to_show(page, "#banner", "Redis can't be reached")
    assert "Problem   Redis can't be reached" in fleet.cli("status").stdout
