"""Gradescope's `setup.sh`: the stage that runs it into an image, and a job's stages in that."""

import dataclasses

from callboard.common import limits
from callboard.formats.autograders.spec import GRADESCOPE_ENTRY, GRADESCOPE_SETUP, HOME, SOURCE
from callboard.protocol.stages import Stage
from workers.sandbox.workspace import JOB

# The script may have no first line, and may replace the entry.
_SET_UP = f"""
cp {SOURCE}/{GRADESCOPE_ENTRY} {HOME}
exec "$(command -v bash || echo sh)" {SOURCE}/{GRADESCOPE_SETUP}
"""
# Copied in, since a mount over the folder would hide what the set-up left there.
_START = f'rm -rf {HOME}/submission; cp -R {JOB}/. {HOME}; exec "$@"'


def setup_stage(image: str) -> Stage:
    return Stage(
        image,
        env={"DEBIAN_FRONTEND": "noninteractive"},
        entrypoint=("sh", "-ec", _SET_UP),
        networking=True,
        timeout=limits.INSTALL_SECONDS,
        disk=str(limits.INSTALL_BYTES),
    )


def in_image(stage: Stage, image: str) -> Stage:
    entrypoint = ("sh", "-ec", _START, "sh", *stage.entrypoint)
    return dataclasses.replace(stage, image=image, entrypoint=entrypoint)
