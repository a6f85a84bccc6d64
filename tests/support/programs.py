import os
import shutil

import pytest


def needed(program):
    """Its path. A user who lacks it skips the test; CI fails."""
    if not (path := shutil.which(program)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not on PATH")
    return path
