"""A worker whose sandboxes lack a program, which needs no root."""

import os
import shutil
from pathlib import Path
from shlex import quote

from callboard.processes import programs


def without(tool, folder, *, once=Path("/")):
    """A worker's variables, with a bwrap in `folder` that hides `tool` once `once` exists."""
    hidden = quote(str(Path(shutil.which(tool)).resolve()))
    folder.mkdir(exist_ok=True)
    (folder / "bwrap").write_text(f"""#!/bin/sh
        [ ! -e {quote(str(once))} ] || for word; do
            shift
            [ "$word" != --chdir ] || set -- "$@" --ro-bind /dev/null {hidden}
            set -- "$@" "$word"
        done
        exec {programs.find("bwrap")} "$@"
    """)
    (folder / "bwrap").chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}
