"""A model's environment variables. Any value may be a secret, so no message here repeats one."""

import os
import re
from collections.abc import Mapping

from callboard.common import limits
from callboard.common.documents import pack
from callboard.common.errors import Invalid
from callboard.common.text import storable

HEADER = "Callboard-Env"  # of an upload: a query would be in the log of every proxy

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,99}")
# They are set inside the replica's process, where no process list shows them.
_READ_BEFORE_THEY_ARE_SET = re.compile(r"LD_.*|PYTHONPATH|PYTHONHOME")


def checked(env: object) -> dict[str, str]:
    if not isinstance(env, Mapping):
        raise Invalid("env must map the names of variables to their values")
    for name, value in env.items():
        _check_name(name)
        if _READ_BEFORE_THEY_ARE_SET.fullmatch(name):
            raise Invalid(f"the variable {name} would be set too late; set it on the worker")
        if not isinstance(value, str) or "\0" in value or value != storable(value):
            raise Invalid(f"the value of the variable {name} must be text, with no NUL")
    pack(env, "the list of variables", limits.MODEL_ENV_BYTES)
    return dict(sorted(env.items()))


def inherited(name: str) -> str:
    """The value that this process was given, which keeps it out of commands and files."""
    _check_name(name)
    if name not in os.environ:
        raise Invalid(f"the variable {name} is to come from the environment, and is not set there")
    return os.environ[name]


def _check_name(name: object) -> None:
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise Invalid(
            "a variable's name must be 1 to 100 letters, digits or '_', with no digit first"
        )
