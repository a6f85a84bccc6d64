import re

import click
import pytest

from callboard.cli import main
from tests.support import manual
from tests.support.paths import ROOT

MADE_BY_THE_READER = {"deploy/tls/"}

each_page = pytest.mark.parametrize(
    "page", manual.PAGES, ids=lambda page: str(page.relative_to(ROOT))
)


def links(page):
    """The file and the anchor of each link that stays in the repository."""
    text = manual.without_blocks(page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        yield (page.parent / path).resolve() if path else page, anchor


def unknown_words(arguments):
    """Commands and flags that don't exist. A placeholder such as COMMAND stands for any."""
    command = main
    for word in arguments:
        context = click.Context(command, help_option_names=["-h", "--help"])
        if word == "--":
            return
        if re.match(r"--?[a-z]", word):
            options = command.get_params(context)
            if not any(word.split("=")[0] in it.opts + it.secondary_opts for it in options):
                yield word
        elif isinstance(command, click.Group):
            if not word[:1].islower():
                return
            if not (command := command.get_command(context, word)):
                yield word
                return


@each_page
def test_every_link_leads_somewhere(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in manual.anchors(target.read_text()))
    ]

    assert broken == []


@each_page
def test_every_path_into_the_source_exists(page):
    folders = "benchmarks|callboard|deploy|docs|examples|tasks|tests|tools|web|workers"
    paths = re.findall(rf"`((?:{folders})/[-a-z0-9_/]*(?:\.py|\.md|/))`", page.read_text())

    assert {path for path in paths if not (ROOT / path).exists()} <= MADE_BY_THE_READER


@each_page
def test_every_command_line_names_real_commands_and_flags(page):
    calls = manual.callboard_calls(page.read_text())

    assert [(word, call) for call in calls for word in unknown_words(call)] == []


def test_a_wrong_command_or_flag_is_found_wherever_it_stands():
    text = (
        "Run `callboard worker lst`, or `callboard COMMAND --help`.\n"
        "```sh\necho '{}' | A=b sudo callboard up --workers=2 \\\n  --worker 2  # not --this\n```\n"
        "```console\n$ callboard score override c a s -2 --no-such\ncallboard is ready\n```\n"
    )

    found = {word for call in manual.callboard_calls(text) for word in unknown_words(call)}

    assert found == {"lst", "--worker", "--no-such"}


def test_the_readme_lists_every_page():
    listed = {target for target, _ in links(manual.README)}

    assert [page for page in manual.DOCS if page not in listed] == []


def test_every_image_is_shown():
    shown = {target for page in manual.PAGES for target, _ in links(page)}

    assert [image for image in (ROOT / "docs").rglob("*.png") if image not in shown] == []
