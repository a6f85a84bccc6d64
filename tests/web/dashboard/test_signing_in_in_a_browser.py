import dataclasses

import pytest
from playwright.sync_api import expect

from callboard.access import courses
from callboard.courses import roster_edits
from tests.support.browser import operators_page, served
from tests.support.sign_on import running_provider
from web.app import create_app
from web.context import Services

pytestmark = pytest.mark.slow


@pytest.fixture
def site(real_store, dispatcher, clock):
    courses.add(real_store, "cs1", now=clock())
    details = {"name": "Ada King", "email": "ada@example.edu"}
    roster_edits.add(real_store, "cs1", "ada", details, now=clock())
    with served(create_app(Services(real_store, dispatcher, clock))) as url:
        yield url


def test_a_link_from_the_dashboard_signs_in_and_its_secret_is_in_no_address(browser, site):
    with operators_page(browser, site) as page:
        page.goto("/courses/cs1/roster")
        page.get_by_role("button", name="Sign-in links").click()
        with page.expect_download() as download:
            page.get_by_role("button", name="Download").click()
        link = download.value.path().read_text().splitlines()[1].split(",")[3]

    with browser.new_context() as context:
        page, sent = context.new_page(), []
        page.on("request", lambda request: sent.append(f"{request.url} {request.headers}"))
        page.goto(link)
        expect(page.get_by_label("Paste the link")).to_be_hidden()
        page.keyboard.press("Enter")
        expect(page).to_have_url(f"{site}/me")
        assert link.partition("#")[2] not in str(sent)


def test_the_campus_sign_on_leads_there_and_back(browser, site, real_store):
    site = site.replace("127.0.0.1", "localhost")  # another site than the provider, for cookies
    with running_provider() as provider, browser.new_context() as context:
        real_store.settings = dataclasses.replace(real_store.settings, **provider.register(site))
        provider.knows("u1", email="ada@example.edu", email_verified=True)
        page = context.new_page()

        page.goto(site)
        page.get_by_role("link", name="Use your campus account").click()
        page.get_by_placeholder("sub").fill("u1")
        page.get_by_role("button", name="Authorize").click()

        expect(page).to_have_url(f"{site}/me")
