"""`python -m callboard.processes.conda SPEC PREFIX CACHE` installs a conda-forge package.

It has a process of its own because py-rattler is large, and can crash Python's shutdown.
Progress goes to stderr, and the cause of a failure to stdout.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler

_CAUSE_LENGTH = 200


async def install(spec: str, prefix: Path, cache: Path) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=cache / "repodata", show_progress=True),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, prefix, cache_dir=cache / "pkgs", execute_link_scripts=False, show_progress=True
    )


if __name__ == "__main__":
    try:
        asyncio.run(install(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])))
    except (Exception, KeyboardInterrupt) as error:  # py-rattler's errors share no base class
        innermost = str(error).rpartition("Caused by:")[2]
        print(" ".join(innermost.split())[:_CAUSE_LENGTH], flush=True)
        os._exit(1)
    os._exit(0)
