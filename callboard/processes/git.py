"""Runs the `git` program against a repository that anyone may have filled.

It works in a bare folder of its own and never checks anything out, so no hook, filter, attribute
or submodule has a say. It reads no configuration but ours.
"""

import base64
import functools
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from callboard.common import limits
from callboard.common.errors import CallboardError, Forbidden, NotFound, TooLarge, Unavailable
from callboard.settings.git_sources import Login

LEAST_VERSION = (2, 32)  # it takes its configuration from the environment

_CONFIG = {
    "protocol.version": "2",  # serves a commit that no branch has any more
    "http.followRedirects": "false",
    "http.lowSpeedLimit": "1",  # these two end a fetch whose control was killed
    "http.lowSpeedTime": str(limits.GIT_FETCH_SECONDS),
    "core.hooksPath": os.devnull,
    "fetch.unpackLimit": "1",  # all that comes is one file, which a limit on size can stop
    "gc.auto": "0",
    "maintenance.auto": "false",
    "pack.threads": "1",
    "core.packedGitLimit": "256m",
    "core.packedGitWindowSize": "32m",
}
_INHERITED = ("PATH", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "SSL_CERT_FILE", "SSL_CERT_DIR")
_PROXIES = ("http_proxy", "https_proxy", "HTTPS_PROXY", "no_proxy", "NO_PROXY")
# A shell sets the limits, since `preexec_fn` is not safe beside threads.
_LIMITED = (
    'ulimit -c 0; ulimit -f "$1"; ulimit -S -t "$2"; ulimit -v "$3" 2>/dev/null; '
    'shift 3; exec git "$@"'
)
_BLOCK_BYTES = 512
_SCRATCH = "callboard-git-"
_ABANDONED_SECONDS = 10 * limits.GIT_FETCH_SECONDS  # each run of git changes its folder
_UNREADABLE = "the repository does not exist, or Callboard may not read it"
_TOO_HEAVY = "the commit takes too much memory or time to unpack"
_NO_LOGIN = r"could not read (Username|Password)|Authentication failed|returned error: 401"
# What git prints is never passed on: a server can make it say anything, our credentials included.
_CAUSES: list[tuple[str, type[CallboardError], str]] = [
    (
        r"not our ref|unadvertised object",
        NotFound,
        "the repository lacks the commit: it was never pushed, or a force-push has removed it",
    ),
    (rf"returned error: 4(04|10)|' not found|{_NO_LOGIN}", NotFound, _UNREADABLE),
    (r"not valid: is this a git|dumb http", NotFound, "no git server answers at that address"),
    (
        r"returned error: 30\d",
        Forbidden,
        "the host redirects, which is not followed; the address may need to end in .git",
    ),
    (r"[Oo]ut of memory|Cannot allocate", TooLarge, _TOO_HEAVY),
    # A limit has killed the unpacker. After a broken transfer, it would have said so first.
    (r"\Afatal: fetch-pack: invalid index-pack output\Z", TooLarge, _TOO_HEAVY),
    # Hosts say this of our rate or our credentials. Of a repository that they hide, they say 404.
    (
        r"returned error: 403",
        Unavailable,
        "the git host turns Callboard away, for asking too often or for lack of permission",
    ),
    (r"returned error: (5\d\d|429)", Unavailable, "the git host is failing or overloaded"),
    (r"Could not resolve", Unavailable, "the git host's name can't be resolved"),
    (r"certificate", Unavailable, "the git host's certificate is not trusted"),
    (r"unable to access", Unavailable, "the git host can't be reached"),
]


@dataclass(frozen=True)
class Git:
    url: str
    login: Login | None
    folder: Path
    tick: Callable[[], None]  # called about once a second while git runs

    def run(
        self, *arguments: str, seconds: float, max_bytes: int, too_large: str, stdin: bytes = b""
    ) -> IO[bytes]:
        """Gives its output, to be closed. No file that it writes may pass `max_bytes`."""
        given, output, errors = (self.folder / name for name in ("stdin", "stdout", "stderr"))
        given.write_bytes(stdin)
        output.unlink(missing_ok=True)  # the last may still be open
        blocks, memory = max_bytes // _BLOCK_BYTES + 1, limits.GIT_MEMORY_BYTES // limits.KIB
        bounds = map(str, (blocks, limits.GIT_CPU_SECONDS, memory))
        with given.open("rb") as source, output.open("wb") as out, errors.open("wb") as err:
            process = subprocess.Popen(
                ["/bin/sh", "-c", _LIMITED, "git", *bounds, *arguments],
                stdin=source,
                stdout=out,
                stderr=err,
                cwd=self.folder,
                env=self._environment(),
                start_new_session=True,
            )
        if (status := self._wait(process, seconds)) == 0:
            return output.open("rb")
        if status == -signal.SIGXCPU:
            raise TooLarge(_TOO_HEAVY)
        if any(path.stat().st_size > max_bytes for path in self.folder.rglob("*")):
            raise TooLarge(too_large)
        with errors.open("rb") as err:
            err.seek(max(0, errors.stat().st_size - 4 * limits.KIB))
            raise self._cause(err.read().decode(errors="replace"))

    def _wait(self, process: subprocess.Popen[bytes], seconds: float) -> int:
        deadline = time.monotonic() + seconds
        try:
            while (left := deadline - time.monotonic()) > 0:
                with suppress(subprocess.TimeoutExpired):
                    return process.wait(min(left, 1))
                self.tick()
            raise Unavailable(f"the git host did not finish within {seconds:g} s")
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)  # with its helpers
            process.wait()

    def _environment(self) -> dict[str, str]:
        """Unlike its arguments, a process's environment is hidden from other users."""
        config = dict(_CONFIG)
        if self.login:
            pair = base64.b64encode(":".join(self.login).encode()).decode()
            config["http.extraHeader"] = f"Authorization: Basic {pair}"
        env = {name: os.environ[name] for name in (*_INHERITED, *_PROXIES) if name in os.environ}
        for number, (key, value) in enumerate(config.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return env | {
            "GIT_CONFIG_COUNT": str(len(config)),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_DIR": str(self.folder / "repository"),
            "GIT_ALLOW_PROTOCOL": self.url.partition(":")[0],
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_NO_REPLACE_OBJECTS": "1",
            "GIT_LITERAL_PATHSPECS": "1",
            "HOME": str(self.folder),  # where curl looks for .netrc
            "LC_ALL": "C",
        }

    def _cause(self, printed: str) -> CallboardError:
        own = "\n".join(it for it in printed.splitlines() if not it.startswith("remote:"))
        own = own.replace(self.url, "")
        if self.login and re.search(_NO_LOGIN, own):
            return Unavailable("the git host refuses the operator's credentials")
        for pattern, kind, cause in _CAUSES:
            if re.search(pattern, own):
                return kind(cause)
        return Unavailable("the transfer from the git host broke off")


@contextmanager
def connected(
    url: str, login: Login | None, tick: Callable[[], None] = lambda: None
) -> Iterator[Git]:
    if (_found_version() or ()) < LEAST_VERSION:  # an older one would ignore `_CONFIG`
        _found_version.cache_clear()
        raise Unavailable("control needs git {}.{} or newer".format(*LEAST_VERSION))
    try:
        _remove_abandoned(Path(tempfile.gettempdir()), int(time.monotonic() // _ABANDONED_SECONDS))
        with tempfile.TemporaryDirectory(prefix=_SCRATCH) as scratch:
            yield Git(url, login, Path(scratch), tick)
    except OSError as error:
        raise Unavailable(f"control can't run git: {error.strerror}") from None


@functools.lru_cache(maxsize=1)
def _remove_abandoned(parent: Path, _period: int) -> None:
    """Once in each period. A control that was killed leaves a student's files behind."""
    for folder in parent.glob(f"{_SCRATCH}*"):
        with suppress(OSError):  # another control's or another user's
            if time.time() - folder.lstat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(folder)


def version() -> tuple[int, ...] | None:
    """`None` if there is no git."""
    if not shutil.which("git"):
        return None
    printed = subprocess.run(["git", "--version"], capture_output=True, text=True).stdout
    return tuple(map(int, re.findall(r"\d+", printed)[:3]))


_found_version = functools.cache(version)
