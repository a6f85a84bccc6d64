import os
import re
import signal
from pathlib import Path

import pytest
from playwright.sync_api import expect

from callboard.processes.readiness import wait_until_ready
from callboard.processes.supervisor import Child, python_module
from tests.support.browser import comes_to_show, follow_link, watched_page
from tests.support.processes import marked
from tests.support.waiting import wait_until


@pytest.fixture
def demo(tmp_path):
    env = {**os.environ, "TEST_DEMO": str(tmp_path)}
    argv = python_module("callboard", "demo", "--keep")
    demo = Child("demo", argv, env=env, output=tmp_path / "demo.log")
    demo.start()
    try:
        wait_until_ready("the demo", lambda: "Ctrl-C" in demo.output.read_text(), [demo])
        yield demo
    finally:
        demo.stop(timeout=60)
        print(demo.output.read_text())


@pytest.mark.slow
def test_the_kept_demo_serves_its_two_links_until_ctrl_c(demo, browser, tmp_path):
    printed = dict(re.findall(r"^  (\w+): +(.+)$", demo.output.read_text(), re.MULTILINE))
    site = printed["Staff"].partition("/sign-in")[0]
    with watched_page(browser, site) as page:
        follow_link(page, printed["Student"])
        expect(page.locator(".rows a")).to_have_text(["roman", "word-count"])
        comes_to_show(page, ".rows li:last-child", "8 / out of 10")
        for kind, score in (("Wrong", "2"), ("Right", "10")):
            page.goto("/me/cs101/roman")
            page.get_by_label("Choose files").set_input_files(printed[kind])
            page.get_by_role("button", name="Hand in").click()
            expect(page.locator("#score b")).to_have_text(score)

        follow_link(page, printed["Staff"])
        page.goto("/courses/cs101/assignments/roman")
        scores = [f"{score} / 10" for score in (10, 10, 2, 7, 8, 0)]
        expect(page.locator("#grades tbody td:last-child")).to_have_text(scores)

    os.kill(demo.pid, signal.SIGINT)
    wait_until(lambda: demo.exit_status is not None, "the demo to end")
    assert (demo.exit_status, marked("TEST_DEMO", str(tmp_path))) == (0, [])
    assert not Path(printed["Right"]).parents[2].exists()
