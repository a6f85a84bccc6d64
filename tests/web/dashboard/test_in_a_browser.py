"""Chromium on a real fleet. Once a test has opened a page, it never reloads it."""

import pytest
from playwright.sync_api import expect

from tests.support import deploying
from tests.support.browser import comes_to_show, operators_page, sign_in
from tests.support.fleet import Fleet

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


@pytest.fixture(scope="module")
def fleet(browser, mongodb_server):
    with Fleet(mongodb_server, cooldown_range="0.1,0.1") as fleet:
        fleet.start_worker("a", "--hostname", MARKUP)
        fleet.client.courses.create("cs1")
        yield fleet


@pytest.fixture
def page(browser, fleet):
    with operators_page(browser, fleet.url) as page:
        yield page


def submit(fleet, name, script, students=1):
    stage = {"image": "host", "entrypoint": ["sh", "-c", script], "env": {"TEXT": MARKUP}}
    fleet.client.assignments.put("cs1", name, {"student_pipeline": [stage]})
    return fleet.client.runs.submit("cs1", name, [{}] * students)["id"]


def test_a_run_is_watched_to_its_end_while_the_reader_types(page, fleet):
    fleet.pause("a")
    run = submit(fleet, "quick", "true", students=3)
    page.goto(f"/runs/{run}")
    expect(page.locator("#progress")).to_contain_text("0 of 3 jobs finished")
    page.get_by_label("Student").fill("half a na")

    fleet.resume("a")

    comes_to_show(page, "h1", "Complete")
    expect(page.locator("#jobs .badge")).to_have_text(["Passed"] * 3)
    expect(page.get_by_label("Student")).to_be_focused()
    expect(page.get_by_label("Student")).to_have_value("half a na")


def test_markup_in_a_hostname_and_in_a_live_log_is_text(page, fleet):
    page.goto("/workers")
    expect(page.locator("#worker-a")).to_contain_text(MARKUP)
    (job,) = fleet.client.jobs.list(submit(fleet, "slow", 'echo "$TEXT"; sleep 600'))

    page.goto(f"/jobs/{job['id']}")

    expect(page.locator("#log")).to_contain_text(MARKUP)
    comes_to_show(page, "h1", "Running")
    page.get_by_role("button", name="Cancel job").click()
    expect(page.locator("#log")).to_contain_text(MARKUP)
    expect(page.locator("main img, #log b")).to_have_count(0)
    page.get_by_role("dialog").get_by_role("button", name="Cancel job").click()
    expect(page.locator("h1")).to_contain_text("Cancelled")


def test_a_killed_worker_goes_and_returns_and_is_drained_by_keyboard(page, fleet):
    fleet.start_worker("b")
    page.goto("/workers")
    page.locator("#worker-a small").first.select_text()

    fleet.kill("b")
    comes_to_show(page, "#worker-b", "Dead")
    fleet.start_worker("b")
    comes_to_show(page, "#worker-b", "Active")

    expect(page.locator("tbody tr")).to_have_count(2)
    assert page.evaluate("getSelection().toString()") == MARKUP

    page.get_by_role("link", name="b", exact=True).press("Enter")
    page.get_by_role("button", name="Drain").press("Enter")
    seen = page.locator("#figures time").first.get_attribute("datetime")
    expect(page.locator("#figures time").first).not_to_have_attribute("datetime", seen)
    expect(page.get_by_role("button", name="Go back")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")

    expect(page.locator(".history")).to_contain_text("An operator drained it")
    comes_to_show(page, "h1", "Signed off")
    assert [each["action"] for each in fleet.client.audit.list(target="b")] == ["worker.drain"]


def test_a_rollout_is_followed_as_it_moves(page, fleet, tmp_path):
    deploying.add(fleet.client, "m", deploying.ECHO, tmp_path)
    page.goto("/models/m")
    fleet.client.models.deploy("m", replicas=1)
    comes_to_show(page, "h1", "Deployed")

    gate = tmp_path / "gate"
    deploying.add(fleet.client, "m", deploying.GATED.format(gate=str(gate)), tmp_path)
    fleet.client.models.deploy("m")
    comes_to_show(page, "#rollout", "1 of version 2")
    expect(page.locator("#rollout")).to_contain_text("0 of 1 ready")
    gate.touch()

    comes_to_show(page, "h1", "Deployed")
    expect(page.locator("#rollout")).to_have_count(0)
    expect(page.locator("#replicas tbody td").first).to_have_text("2")


def test_a_models_options_are_changed_on_its_page_and_its_log_grows_there(page, fleet, tmp_path):
    source = f"print({MARKUP!r}, __import__('os').environ.get('KEY'))\n{deploying.ECHO}"
    deploying.add(fleet.client, "tuned", source, tmp_path)
    page.goto("/models/tuned")
    fleet.client.models.deploy("tuned", replicas=1)
    comes_to_show(page, "#output", f"{MARKUP} None")

    page.get_by_role("button", name="Change").click()
    page.get_by_label("A new memory limit").fill("256m")
    page.get_by_label("Set a variable").fill("KEY")
    page.get_by_label("Its value").fill("open sesame")
    page.keyboard.press("Enter")

    comes_to_show(page, "#output", f"{MARKUP} ***")
    expect(page.locator("#options tbody td")).to_have_text(
        ["1", "32", "At most 256 MiB", "None", "KEY"]
    )
    assert "sesame" not in page.content()
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    fleet.client.models.delete("tuned", force=True)


def test_no_page_is_wider_than_a_phone(page, fleet):
    run = submit(fleet, "n" * 100, 'echo "$TEXT$TEXT$TEXT" | tr -d " "')
    fleet.client.runs.wait(run)
    (job,) = fleet.client.jobs.list(run)
    page.set_viewport_size({"width": 360, "height": 700})

    for path in ("", "workers", "workers/a", "runs", f"runs/{run}", f"jobs/{job['id']}", "models"):
        page.goto(f"/{path}")
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path


def test_an_open_page_says_when_it_is_stale_and_ends_with_its_token(page, fleet):
    token = fleet.client.tokens.create("admin", course="cs1")
    sign_in(page, token["token"])

    page.context.set_offline(True)
    comes_to_show(page, "#live", "Reconnecting")
    comes_to_show(page, "#banner", "web server can't be reached. What you see is from")
    page.context.set_offline(False)
    comes_to_show(page, "#live", "Live")

    fleet.client.tokens.revoke(token["id"])
    expect(page.locator("h1")).to_have_text("Sign in")


def test_the_terminal_shows_the_same_fleet(fleet):
    assert fleet.cli_json("status")["workers"]["active"] == 1
    assert fleet.cli("status").stdout.startswith("Workers   1 active, 0 draining")
