"""What a test needs of the machine."""

import os
import shutil

import pytest


def cannot_run(why):
    """Skips the test for a user. CI must have all that the tests need, so there it fails."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(why)


def needed(program):
    """Its path. Debian keeps some, such as nginx, off an ordinary user's `PATH`."""
    found = shutil.which(program) or shutil.which(program, path="/usr/sbin")
    return found or cannot_run(f"{program} is not installed")
