"""In Chromium, pages that once misled. The records are set up by the rules, with no workers."""

import pytest
from playwright.sync_api import expect

from benchmarks._records import add_model
from callboard.models import catalog
from callboard.models.rollout import deploys
from tests.support.browser import ask, comes_to_show, operators_page, served


@pytest.fixture
def store(real_store):
    return real_store


@pytest.fixture
def page(browser, app, board):
    board.sweep()
    with served(app) as url, operators_page(browser, url) as page:
        yield page


@pytest.fixture
def model(board, store, clock):
    """Version 2 serves, and version 1 did before."""
    board.join("w", abilities=["python"], memory_bytes=2**30)
    return add_model(store, "m", ["w"], clock())


def confirm_twice(page, verb):
    """As a double click whose first post arrives, though the browser drops its answer."""
    button = ask(page, verb)
    button.evaluate(
        """async ({ form }) => {
          await fetch(form.action, { method: "POST", body: new FormData(form) });
        }"""
    )
    with page.expect_navigation():
        button.click()
    expect(page.locator("#refusal")).to_have_count(0)


def test_a_rollback_is_refused_once_things_have_moved_on_and_leads_back(page, model, store, clock):
    page.goto("/models/m")
    button = ask(page, "Roll back")

    deploys.scale(store, model.id, 2, now=clock())
    comes_to_show(page, "#figures", "of 2")
    button.click()

    comes_to_show(page, "#refusal", "has been changed since the rollback was confirmed")
    assert catalog.named(store, "m").wanted.version == 2
    page.get_by_role("link", name="Go back").click()
    comes_to_show(page, "h1", "m ")
    assert page.url.endswith("/models/m")


def test_a_double_click_rolls_back_once_and_undeploys_once(page, model, store):
    page.goto("/models/m")

    confirm_twice(page, "Roll back")
    assert catalog.named(store, "m").wanted.version == 1
    confirm_twice(page, "Undeploy")

    assert catalog.named(store, "m").generation == model.generation + 2


def test_a_mistyped_address_gives_a_page_and_the_apis_docs_are_linked(page):
    page.goto("/workers/")
    expect(page.locator("h1")).to_have_text("Workers")
    page.get_by_role("link", name="API", exact=True).click()
    expect(page).to_have_title("Callboard API")

    assert page.goto("/wrokers").status == 404
    expect(page.locator("h1")).to_have_text("Not found")
