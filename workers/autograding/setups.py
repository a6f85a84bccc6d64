"""Gradescope's `setup.sh`: the stage that runs it into an image, and a job's stages in that."""

import dataclasses
import re
from pathlib import Path

from callboard.common import limits
from callboard.formats.autograders.spec import (
    GRADESCOPE_ENTRY,
    GRADESCOPE_SETUP,
    HOME,
    RESULTS,
    SOURCE,
)
from callboard.protocol.stages import HOST_IMAGE, Stage
from workers.sandbox.workspace import JOB

_SCRIPT = f"{SOURCE}/{GRADESCOPE_SETUP}"
_SUBMISSION = f"{HOME}/submission"
_RESULTS_AS_SET_UP = f"{HOME}/.results"  # a job's mount hides the folder's owner and mode

# The script may have no first line, and may replace the entry. What it makes in the folder that it
# starts in is linked into the other one, unless it calls that by its full path anyway.
_SET_UP = f"""
start=$1 other=$2
cp {SOURCE}/{GRADESCOPE_ENTRY} {HOME}
if command -v apt-get >/dev/null; then apt-get update || true; fi
script=$(sed 's/#.*//' {_SCRIPT}) before=/$(ls -A "$start/" | tr '\\n' /)
(cd "$start/" && exec "$(command -v bash || echo sh)" {_SCRIPT})
for made in "$start"/* "$start"/.[!.]*; do
    name=${{made##*/}}
    case $before in */"$name"/*) continue; esac
    case $script in *[\\ =\\>\\"\\']"$made"*) continue; esac
    if [ -e "$made" ] && [ ! -e "$other/$name" ]; then ln -s "$made" "$other/$name" || true; fi
done
mkdir -p {RESULTS} {_SUBMISSION}
rm -rf {_SUBMISSION}/* {_SUBMISSION}/.[!.]* {_SUBMISSION}/..?*
mv {RESULTS} {_RESULTS_AS_SET_UP}
"""
# Copied in, since a mount over the folder would hide what the set-up left there.
# Where the daemon remaps users, even root can't change a mount, and the job goes on without that.
_START = f"""
cp -R {JOB}/* {HOME}
set +e
if [ "$(id -u)" = 0 ]; then
    rm -rf {JOB}/*
    chown "$(stat -Lc %u:%g {_RESULTS_AS_SET_UP})" {RESULTS}
    chmod "$(stat -Lc %a {_RESULTS_AS_SET_UP})" {RESULTS}
fi
exec "$@"
"""
_START_WITHOUT_SET_UP = f"""
set +e
if [ "$(id -u)" = 0 ]; then chown -R 0:0 {HOME}; chmod 755 {HOME}; fi
exec "$@"
"""

_GOES_THERE_ITSELF = re.compile(r"(?<!\()\bcd +[\"']?/?autograder\b")
_USES_THE_FOLDER = re.compile(
    r"(?i:[$`][({]?pwd[)}`\"]*/|=\"?[$`][({]?pwd\b)"
    r"|(?<=\S )\./?(?=[ \t]*(?:$|[;&|])|[ \t]+[-/])"  # `.` as an argument
    r"|(?<=[ \t])\*(?!\))"  # a glob, but not a `case` pattern
    r"|(?:^|[;&|(]|\bthen|\bsudo)[ \t]*"  # tools that look for their project's file
    r"(?:make|mvn|gradle|ant|cargo|stack|cabal|dune|bundle|yarn|poetry|pipenv|uv sync"
    r"|go (?:build|mod)|npm (?:ci|i|install)(?!.* (?:-g|--global)))(?![-\w])",
    re.MULTILINE,
)
_RELATIVE_PATH = re.compile(r"(?<![^\s=<>\"'])(?:\./)?([\w.+-]+)(/?)")


def setup_stage(image: str, source: Path) -> Stage:
    folders = (SOURCE, "") if _expects_its_own_folder(source) else ("", SOURCE)
    return Stage(
        image,
        env={"DEBIAN_FRONTEND": "noninteractive"},
        entrypoint=("sh", "-ec", _SET_UP, "sh", *folders),
        networking=True,
        timeout=limits.INSTALL_SECONDS,
        disk=str(limits.INSTALL_BYTES),
    )


def _expects_its_own_folder(source: Path) -> bool:
    """Gradescope starts the script in `/`, where one that says `-r requirements.txt` would fail."""
    with (source / GRADESCOPE_SETUP).open(errors="replace") as file:
        script = re.sub(r"(?<!\S)#.*", "", file.read(limits.CONFIG_BYTES))
    script = _GOES_THERE_ITSELF.split(script, maxsplit=1)[0]
    own = {path.name for path in source.iterdir()}
    return bool(_USES_THE_FOLDER.search(script)) or any(
        name in own or (slash and name in ("bin", "lib", "tmp", ".."))
        for name, slash in _RELATIVE_PATH.findall(script)
    )


def in_image(stage: Stage, image: str) -> Stage:
    return dataclasses.replace(_after(_START, stage), image=image)


def without_set_up(stage: Stage) -> Stage:
    """A mount is open to all, so a student's user could put another `results` in it."""
    return stage if stage.image == HOST_IMAGE else _after(_START_WITHOUT_SET_UP, stage)


def _after(script: str, stage: Stage) -> Stage:
    return dataclasses.replace(stage, entrypoint=("sh", "-ec", script, "sh", *stage.entrypoint))
