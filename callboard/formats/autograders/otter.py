"""otter-grader's zip: a Gradescope autograder whose `setup.sh` builds a conda environment."""

import dataclasses
import re
from collections.abc import Callable

from msgspec import Struct

from callboard.common.text import listed
from callboard.formats.autograders import skipped_setup, their_settings
from callboard.formats.autograders.spec import Autograder

_CONFIG = "otter_config.json"
_ENVIRONMENT = "environment.yml"
MARKS = {_CONFIG, _ENVIRONMENT, "run_otter.py"}

_NOT_NEEDED = re.compile(r"(python|pip|jupyter_server|nb_conda_kernels)(?![-\w])")


class _Config(Struct):
    zips: bool = False


class _Environment(Struct):
    dependencies: list[str | dict[str, list[str]]]


def with_its_settings(found: Autograder, read: Callable[[str], bytes]) -> Autograder:
    """With `zips`, otter opens the student's zip itself, whatever its name."""
    config = their_settings.load(read(_CONFIG), _CONFIG, _Config)
    return dataclasses.replace(found, files=["submission.zip"] if config.zips else found.files)


def on_host(found: Autograder, read: Callable[[str], bytes]) -> Autograder:
    """Its `run_autograder` fails to find conda, and goes on with the `python` on `PATH`."""
    wanted = their_settings.load(read(_ENVIRONMENT), _ENVIRONMENT, _Environment).dependencies
    pip = [line for each in wanted if isinstance(each, dict) for line in each.get("pip", [])]
    conda = [each for each in wanted if isinstance(each, str) and not _NOT_NEEDED.match(each)]
    note = f'{skipped_setup.NOTE} on the image "host", and the pip requirements of '
    note += f"{_ENVIRONMENT} are installed instead"
    if conda:
        note += f", but not {listed(conda)}; name a Docker image to have those"
    return dataclasses.replace(found, has_requirements=bool(pip), requirements=pip, notes=[note])
