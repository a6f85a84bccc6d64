import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CONTRIBUTING = ROOT / "CONTRIBUTING.md"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^-\w ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def first_block(page, language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


@pytest.mark.parametrize("page", [*PAGES, CONTRIBUTING], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("page", [*PAGES, CONTRIBUTING], ids=lambda page: page.name)
def test_every_path_into_the_source_exists(page):
    paths = re.findall(
        r"`((?:callboard|tasks|web|workers|tests)/[a-z0-9_/]*(?:\.py|/))`", page.read_text()
    )

    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()

    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_examples_of_runs_and_of_the_client_work_as_written(own_fleet):
    own_fleet.start_worker("w1")
    env = own_fleet.env | {"PATH": f"{Path(sys.executable).parent}:{own_fleet.env['PATH']}"}

    def output_of(*command):
        return subprocess.run(
            command, env=env, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    assert "complete" in output_of("sh", "-ec", first_block("docs/runs.md", "sh"))
    assert "1 graded Hello alan" in output_of(
        sys.executable, "-c", first_block("docs/api.md", "python")
    )
    given = f"BROKER_URL, TOKEN = {own_fleet.broker_url!r}, {env['CALLBOARD_TOKEN']!r}\n"
    run_id = output_of(sys.executable, "-c", given + first_block("docs/runs.md", "python")).strip()
    assert own_fleet.client.runs.wait(run_id, timeout=60)["state"] == "complete"
