"""Printing records, for people or as JSON."""

import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click

Row = Mapping[str, object]  # any record, or a table's cells by column

_CONTROL_CODES = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def print_rows(rows: Iterable[Row], columns: Sequence[str], *, as_json: bool, empty: str) -> None:
    """A listing: one JSON array, or a table of `columns`."""
    listed = list(rows)
    if as_json:
        print_json(listed)
    elif listed:
        print_table(listed, columns)
    else:
        click.echo(empty, err=True)


def print_record(record: Row, names: Sequence[str], *, as_json: bool) -> None:
    """One JSON object, or a line for each of `names`."""
    if as_json:
        print_json(record)
    else:
        print_fields(record, names)


def print_table(rows: Iterable[Row], columns: Sequence[str]) -> None:
    for line in table_lines(rows, columns):
        click.echo(line)


def table_lines(rows: Iterable[Row], columns: Sequence[str]) -> list[str]:
    from wcwidth import ljust, width  # its tables are slow to load

    lines = [[column.upper() for column in columns]]
    lines += [[cell(row.get(column)) for column in columns] for row in rows]
    widths = [max(map(width, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(ljust, line, widths)).rstrip() for line in lines]


def print_fields(record: Row, names: Sequence[str]) -> None:
    width = max(map(len, names))
    for name in names:
        click.echo(f"{name.ljust(width)}  {cell(record.get(name))}")


def cell(value: Any) -> str:
    """One line of plain text: no hostname or student's name can steer the terminal."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:g}"
    if isinstance(value, Mapping):
        value = [f"{key}={cell(item)}" for key, item in value.items()]
    if isinstance(value, list):
        value = ", ".join(map(cell, value))
    if value is None or value == "":
        return "-"
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(value))


def print_output(text: str, *, err: bool = False) -> None:
    """What a job printed: unchanged into a pipe, and with no control codes onto a terminal."""
    stream = sys.stderr if err else sys.stdout
    if stream.isatty():
        text = _CONTROL_CODES.sub(lambda code: repr(code[0])[1:-1], text)
    stream.write(text)
    stream.flush()
