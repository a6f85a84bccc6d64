"""The page of commands, from their `--help`."""

import dataclasses
import inspect
import textwrap
from collections.abc import Iterator

import click

from callboard.cli import main
from callboard.settings import Settings, variable
from tools.reference import markdown

_INTRODUCTION = """\
`callboard COMMAND --help` prints what this page says of a command. The exit status is 0 when it is
done, 1 on a failure and 2 for a wrong call. With `--json`, a command prints one array or object.

Commands that call the server take `--url`, `--token` and `--ca-file`, or read the matching
variables. [Settings](settings.md) explains these, and every other flag that has a variable."""

_COMPLETION = """\
## Shell completion

Put one of these lines in your shell's start-up file:

```sh
eval "$(_CALLBOARD_COMPLETE=bash_source callboard)"   # bash
eval "$(_CALLBOARD_COMPLETE=zsh_source callboard)"    # zsh
_CALLBOARD_COMPLETE=fish_source callboard | source    # fish
```"""

_SETTINGS = {setting.name for setting in dataclasses.fields(Settings)}


def page() -> str:
    commands = list(_subcommands(click.Context(main, info_name="callboard")))
    contents = markdown.table(["Command", "What it does"], map(_contents_row, commands))
    sections = [block for command in commands for block in _section(command, "##")]
    blocks = [_INTRODUCTION, contents, *sections, _COMPLETION]
    return markdown.document("Commands", "the commands in callboard/cli/", blocks)


def _subcommands(context: click.Context) -> Iterator[click.Context]:
    if isinstance(group := context.command, click.Group):
        for name in group.list_commands(context):
            if (command := group.get_command(context, name)) and not command.hidden:
                yield click.Context(command, parent=context, info_name=name)


def _contents_row(context: click.Context) -> list[str]:
    link = f"[`{context.info_name}`](#callboard-{context.info_name})"
    return [link, markdown.prose(context.command.get_short_help_str(limit=200))]


def _section(context: click.Context, level: str) -> Iterator[str]:
    usage = " ".join([context.command_path, *context.command.collect_usage_pieces(context)])
    yield f"{level} {context.command_path}"
    yield f"`{usage}`"
    yield from map(_paragraph, inspect.cleandoc(context.command.help or "").split("\n\n"))
    yield from _options(context)
    for subcommand in _subcommands(context):
        yield from _section(subcommand, "###")


def _paragraph(text: str) -> str:
    """Click keeps the lines of a paragraph that starts with `\\b`, as in an example."""
    if not text.startswith("\b\n"):
        return markdown.prose(text)
    lines = text.removeprefix("\b\n")
    title, _, rest = lines.partition("\n")
    if title.startswith("Example") and title.endswith(":"):
        return f"```sh\n{textwrap.dedent(rest)}\n```"
    return f"```text\n{lines}\n```"


def _options(context: click.Context) -> Iterator[str]:
    rows, settings = [], []
    for option in context.command.params:
        if not isinstance(option, click.Option) or not (record := option.get_help_record(context)):
            continue
        flags, meaning = record
        if option.name in _SETTINGS and variable(option.name) in meaning:
            settings.append(f"`{option.opts[0]}`")
        else:
            rows.append([f"`{flags}`", markdown.prose(meaning)])
    if rows:
        yield markdown.table(["Option", "Meaning"], rows)
    if settings:
        yield f"[Settings](settings.md): {', '.join(settings)}."
