"""Chromium, on a fleet or on the test's own app."""

import contextlib
import threading

import pytest
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server

from tests.support.api import OPERATOR_TOKEN
from tests.support.programs import needed

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
WAIT_MS = 60_000

expect.set_options(timeout=WAIT_MS)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=needed("chromium"), args=QUIET)


@contextlib.contextmanager
def operators_page(browser, url):
    with watched_page(browser, url) as page:
        sign_in(page, OPERATOR_TOKEN)
        yield page


@contextlib.contextmanager
def watched_page(browser, url, **device):
    """A script's error or a breach of the policy fails the test."""
    with browser.new_context(base_url=url, **device) as context:
        page, complaints = context.new_page(), []
        page.set_default_timeout(WAIT_MS)
        page.on("pageerror", complaints.append)
        page.on("dialog", complaints.append)
        page.on("console", lambda line: "Security Policy" in line.text and complaints.append(line))
        yield page
    assert complaints == []


@contextlib.contextmanager
def served(app, ssl_context=None):
    """The app's address. Give it `real_store`, since it answers from other threads."""
    server = make_server("127.0.0.1", 0, app, threaded=True, ssl_context=ssl_context)
    thread = threading.Thread(target=server.serve_forever, args=[0.01])
    thread.start()
    try:
        yield f"{'https' if ssl_context else 'http'}://127.0.0.1:{server.port}"
    finally:
        server.shutdown()
        thread.join()


def sign_in(page, token):
    page.goto("/sign-in")
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Overview")


def follow_link(page, link):
    """A personal sign-in link. Without scripts it has to be pasted."""
    page.goto(link)
    if page.get_by_label("Paste the link").is_visible():
        page.get_by_label("Paste the link").fill(link)
    with page.expect_navigation():
        page.get_by_role("button", name="Sign in", exact=True).click()


def comes_to_show(page, selector, text):
    expect(page.locator(selector)).to_contain_text(text)


def ask(page, verb):
    """Open an action's dialog, and give the button that confirms it."""
    page.get_by_role("button", name=verb, exact=True).click()
    return page.get_by_role("dialog").get_by_role("button", name=verb, exact=True)
