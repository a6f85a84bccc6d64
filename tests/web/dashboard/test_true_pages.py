"""In Chromium, pages that once misled. The records are set up by the rules, with no workers."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from benchmarks._records import add_model, graded, submit_class
from callboard.access import courses, invites, machines
from callboard.formats.autograders.grades import Check
from callboard.jobs import attempts, cancelling
from callboard.models import catalog
from callboard.models.rollout import deploys
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Status
from callboard.protocol.worker_states import Departure
from callboard.upkeep import machine_access, worker_lifecycle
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


def enrol(store, clock, worker_id):
    secret = f"cb_{clock.advance(1)}"
    invites.create(store, secret, now=clock())
    machines.enrol(store, worker_id, invites.find(store, secret), f"own {secret}", now=clock())


def buttons(page):
    return page.locator(".head .actions > span > button")


def test_a_double_click_drains_once_and_a_restarted_worker_is_not_drained(page, board, clock):
    board.join("w")
    page.goto("/workers/w")
    confirm_twice(page, "Drain")
    expect(page.locator(".history b")).to_have_text(["Draining", "Joined"])
    confirm_twice(page, "Resume")

    button = ask(page, "Drain")
    worker_lifecycle.leave(board.store, board.worker("w"), Departure.SIGNED_OFF, now=clock())
    clock.advance(1)
    board.join("w")
    comes_to_show(page, ".history", "Signed off")
    button.click()

    comes_to_show(page, "#refusal", "has restarted since the drain was confirmed")
    assert board.worker("w")["status"] == "active"


def test_ending_a_cooldown_does_not_call_off_a_later_drain(page, board, store, clock):
    board.join("w")
    board.submit(1)
    board.finish(board.claim("w"), Report(Status.HOST_ERROR))
    page.goto("/workers/w")
    button = ask(page, "Resume")

    worker_lifecycle.drain(store, "w", 60, now=clock())
    button.click()

    comes_to_show(page, "#refusal", "is now draining, not cooling")
    assert board.worker("w")["status"] == "draining"


def test_a_removal_spares_the_next_machine_of_that_name(page, board, store, clock):
    enrol(store, clock, "w")
    board.join("w")
    page.goto("/workers/w")
    button = ask(page, "Remove")

    machine_access.remove(store, "w", now=clock())
    enrol(store, clock, "w")
    button.click()

    comes_to_show(page, "#refusal", "since the removal was confirmed")
    assert machines.find(store, "w")


def test_a_worker_with_no_sandbox_is_not_active_and_has_no_slots(page, board, operator):
    broken = {"abilities": ["files"], "problems": {"bubblewrap": "no namespaces"}}
    board.join("w", **broken)
    board.join("models-only", **broken, slots=0)
    board.join("no-docker", limits={"bubblewrap": {}}, problems={"docker": "not running"}, slots=2)

    page.goto("/")
    comes_to_show(page, ".concerns", "Worker w can't grade: no runner works; bubblewrap: no name")
    comes_to_show(page, ".figures", "active workers have 2 slots")
    page.get_by_role("link", name="No sandbox").click()

    expect(page.locator("tbody .badge.bad")).to_have_text(["No sandbox"])
    status = operator.get("/api/v2/status").json
    assert (status["workers"]["active"], status["workers"]["no_sandbox"]) == (2, 1)
    row = operator.get("/api/v2/workers/w").json
    assert (row["condition"], row["slots"]) == ("no_sandbox", 0)


def test_a_worker_is_not_credited_with_anothers_result(page, board):
    board.join("a")
    board.join("b")
    board.submit(1)
    board.finish(board.claim("a"), Report(Status.HOST_ERROR, detail="no space left"))
    board.finish(board.claim("b"))

    page.goto("/workers/a")
    expect(page.locator("#finished .badge")).to_have_text(["Host error"])
    comes_to_show(page, "#finished", "No space left")
    page.goto("/workers/b")
    expect(page.locator("#finished .badge")).to_have_text(["Passed"])


def test_workers_that_signed_off_or_were_removed_are_not_dead(page, board, store, clock):
    enrol(store, clock, "removed")
    for name in ("lost", "removed", "signed-off"):
        board.join(name)
    machine_access.remove(store, "removed", now=clock())
    worker_lifecycle.leave(store, board.worker("signed-off"), Departure.SIGNED_OFF, now=clock())
    board.wait(30)

    page.goto("/")
    expect(page.locator(".legend li", has_text="Dead")).to_have_text("Dead 1")
    expect(page.locator(".concerns li")).to_contain_text(["Worker lost was lost"])
    page.get_by_role("link", name="Left 2").click()

    expect(page.locator("tbody .badge.idle")).to_have_text(["Removed", "Signed off"])


def test_resume_is_offered_only_where_it_works_and_a_full_disk_is_named(page, board, store, clock):
    for name in ("stopping", "dead"):
        board.join(name)
    board.join("full", problems={"disk": "less than 512 MiB is free"})
    beat = worker_lifecycle.Heartbeat(board.worker("stopping")["incarnation"], leaving_within=300)
    worker_lifecycle.heartbeat(store, "stopping", beat, now=clock())
    board.submit(1)
    board.finish(board.claim("dead"), Report(Status.HOST_ERROR))
    worker_lifecycle.leave(store, board.worker("dead"), Departure.EXPIRED, now=clock())

    for name, offered in {"stopping": [], "dead": [], "full": ["Drain"]}.items():
        page.goto(f"/workers/{name}")
        expect(buttons(page)).to_have_text(offered)

    expect(page.locator("#figures > div").last).to_contain_text("DiskFull")


def test_a_worker_that_is_back_is_not_said_to_be_silent(page, board):
    board.join("w")
    board.submit(1)
    board.claim("w")
    board.wait(20)
    board.join("w")

    page.goto("/workers")

    comes_to_show(page, "#worker-w", "left: it is back, after being lost with work in hand")
    expect(page.locator("#worker-w")).not_to_contain_text("stopped sending")


def test_an_empty_fleet_leads_the_operator_to_a_join_line(page, store, clock):
    store.settings = replace(store.settings, public_url="https://callboard.example")

    page.get_by_role("link", name="Add a machine").click()

    comes_to_show(page, "#join-line", "callboard worker join https://callboard.example cb_")


@pytest.fixture
def submit(board, store, clock):
    board.join("w", abilities=["bubblewrap", "files"])
    courses.create(store, "cs1", now=clock())
    return lambda students: submit_class(store, "cs1", "hw", dict.fromkeys(students, ""), clock())


def green(page):
    return page.locator("main .badge.good, main .meter .good:not([width='0'])")


def test_a_cancelled_run_and_one_of_errors_are_not_green(page, board, submit, store, clock):
    errors = submit("ab")
    for _ in range(2):
        board.finish(board.claim("w"), Report(Status.GRADER_ERROR))
    clock.advance(1)
    cancelled = submit("abc")
    cancelling.cancel_run(store, cancelled, "ada", now=clock())

    for path, said in {errors: "2 errors", cancelled: "3 cancelled", "": "2 errors"}.items():
        page.goto(f"/runs/{path}")
        comes_to_show(page, "main", said)
        expect(green(page)).to_have_count(0)


def test_pass_rates_count_everyone_and_fit_and_the_export_is_of_one_run(page, board, submit):
    run = submit("abcd")
    checks = [Check(f"test_{'long_name_' * n}", True, 1, 1) for n in range(12)]
    for _ in range(3):
        board.finish(board.claim("w"), graded(*checks, Check("test_", True, 1, 1)))
    board.finish(board.claim("w"), replace(graded(), status=Status.TIMED_OUT))

    page.goto(f"/runs/{run}")
    page.get_by_text("7 more tests").click()

    expect(page.locator(".rates .right")).to_have_text(["75%"] * 12)
    for width in (1200, 360):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.locator(".rates, .rates .right").evaluate_all(
            """all => all.every(
              (box) => box.scrollWidth <= box.clientWidth && box.scrollHeight <= box.clientHeight
            )"""
        )
    comes_to_show(page, "#exports", "This run's scores only")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export this run").click()
    assert download.value.suggested_filename == f"cs1-hw-run-{run}.csv"


def test_a_regrade_is_refused_an_autograder_that_came_after_it_was_asked(page, board, submit):
    run = submit("a")
    board.finish(board.claim("w"), graded())
    page.goto(f"/runs/{run}")
    button = ask(page, "Regrade")
    page.get_by_label("Autograder").select_option("current")

    board.clock.advance(1)
    submit("b")
    button.click()

    comes_to_show(page, "#refusal", "has been replaced since the regrade was confirmed")
    page.get_by_role("link", name="Go back").click()
    button = ask(page, "Regrade")
    page.get_by_label("Autograder").select_option("current")
    button.click()
    comes_to_show(page, ".head", "A regrade, started")


def test_each_attempts_log_opens(page, board):
    board.join("a")
    board.join("b")
    board.submit(1)
    board.finish(job := board.claim("a"), Report(Status.HOST_ERROR, stderr="no space left"))
    board.finish(board.claim("b"), Report(Status.GRADED, success=True, stdout="all passed"))
    page.goto(f"/jobs/{job['_id']}")
    expect(page.locator("#log")).to_have_text("all passed")

    page.get_by_role("link", name="Log of attempt 1").click()

    expect(page.locator("#log")).to_have_text("no space left")
    page.get_by_role("link", name="All of stderr").click()
    expect(page.locator("body")).to_have_text("no space left")


@pytest.mark.parametrize("printed", ["half way", ""])
def test_a_job_that_was_just_cancelled_waits_for_its_log(page, board, store, clock, printed):
    board.join("w")
    board.submit(1)
    cancelling.cancel_job(store, job := board.claim("w"), "ada", now=clock())
    page.goto(f"/jobs/{job['_id']}")
    log = page.locator("#log")
    assert log.get_attribute("data-empty").startswith("Its worker is stopping it")

    report = Report(Status.CANCELLED, stdout=printed)
    attempts.keep_log(store, board.job(job["_id"]), job["lease"]["id"], report, now=clock())

    expect(log).to_have_attribute("data-empty", "It printed nothing.")
    expect(log).to_have_text(printed)
