"""The page of settings, from the fields of `Settings`."""

import dataclasses
from typing import Any

from marshmallow.validate import OneOf, Range

from callboard.settings import Settings, variable
from tools.reference import markdown

_INTRODUCTION = """\
Each setting is an environment variable with a matching flag: `CALLBOARD_MAX_ATTEMPTS` is
`--max-attempts`. The flag overrides the variable, and an empty variable counts as unset. Prefer
variables for secrets, since other users of a machine can see flags. [Commands](commands.md) lists
the settings that each command takes. A wrong value stops the command with status 2 and the reason.

Give web, control and beat the same values. Workers learn Redis's address and the heartbeat interval
when they register, and never need MongoDB's address or the operator's token."""


def page() -> str:
    tables: dict[str, list[list[str]]] = {}
    for setting in dataclasses.fields(Settings):
        if heading := setting.metadata["heading"]:
            rows = tables[heading] = []
        meaning = setting.metadata["help"] + _allowed(setting.metadata["check"])
        default = f"`{_value(setting.default)}`" if setting.default else "none"
        rows.append([f"`{variable(setting.name)}`", default, markdown.prose(meaning)])
    blocks = [_INTRODUCTION]
    for heading, rows in tables.items():
        blocks += [f"## {heading}", markdown.table(["Variable", "Default", "Meaning"], rows)]
    return markdown.document("Settings", "callboard/settings/__init__.py", blocks)


def _value(default: Any) -> str:
    return f"{default:g}" if isinstance(default, float) else str(default)


def _allowed(check: object) -> str:
    if isinstance(check, Range):
        return f" From {check.min:,} to {check.max:,}."
    if isinstance(check, OneOf):
        return f" One of {', '.join(f'`{choice}`' for choice in check.choices)}."
    return ""
