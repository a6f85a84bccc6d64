import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from callboard.cli import main


def every_command(group=main, path=()):
    yield path
    if isinstance(group, click.Group):
        context = click.Context(group)
        for name in group.list_commands(context):
            yield from every_command(group.get_command(context, name), (*path, name))


@pytest.mark.parametrize("path", list(every_command()), ids=" ".join)
def test_every_commands_help_has_an_example_of_itself(path):
    shown = CliRunner().invoke(main, [*path, "--help"])

    assert shown.exit_code == 0
    assert " ".join(["callboard", *path]) in shown.output.partition("Example")[2]


@pytest.mark.parametrize(
    "path", [path for path in every_command() if path[-1:] in (("list",), ("show",))], ids=" ".join
)
def test_every_listing_and_show_takes_json(path):
    assert "--json" in CliRunner().invoke(main, [*path, "--help"]).output


@pytest.mark.parametrize(
    "words",
    [
        "model predict m x --timeout nan",
        "model predict m x --timeout inf",
        "model deploy m --timeout nan",
        "model deploy m --timeout 1e30",
        "run wait r --timeout nan",
        "worker drain w --deadline nan",
    ],
)
def test_seconds_that_are_no_time_are_a_wrong_call(words):
    refused = CliRunner().invoke(main, words.split())

    assert refused.exit_code == 2
    assert f"Invalid value for '{words.split()[-2]}'" in refused.output


def test_the_first_help_loads_no_library_but_click():
    program = (
        "import sys; from callboard.cli import main;"
        "main(['--help'], standalone_mode=False);"
        "heavy = {'celery', 'flask', 'marshmallow', 'pymongo', 'urllib3'};"
        "assert not heavy & set(sys.modules), heavy & set(sys.modules)"
    )

    subprocess.run([sys.executable, "-c", program], check=True, stdout=subprocess.DEVNULL)


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("callboard wor", "worker"),
        ("callboard worker li", "list"),
        ("callboard run list --st", "--state"),
    ],
)
def test_the_shell_completes_commands_and_flags(words, offered):
    env = {
        "_CALLBOARD_COMPLETE": "bash_complete",
        "COMP_WORDS": words,
        "COMP_CWORD": str(len(words.split()) - 1),
    }

    assert CliRunner().invoke(main, env=env, prog_name="callboard").output == f"plain,{offered}\n"
