"""A private MongoDB and Redis. They listen on unix sockets in a 0700 folder."""

import contextlib
import hashlib
import os
import re
import socket
import stat
import subprocess
from pathlib import Path
from urllib.parse import quote

from callboard.common.errors import Conflict, Unavailable
from callboard.processes import open_files, programs
from callboard.processes.readiness import wait_until_ready
from callboard.processes.supervisor import Child

# A socket's path has about 100 bytes, and must pass unharmed through URLs and `--bind_ip`.
_FIT_FOR_SOCKETS = re.compile(r"[-\w./]{1,80}", re.ASCII)
_MONGODB_SOCKET = "mongodb.sock"
_REDIS_SOCKET = "redis.sock"


class Server(Child):
    def __init__(
        self, name: str, argv: list[str], folder: Path, socket_path: Path, url: str
    ) -> None:
        output = folder / "logs" / f"{name}.log"
        output.parent.mkdir(parents=True, exist_ok=True)
        if output.exists():
            output.replace(output.with_suffix(".previous.log"))
        super().__init__(name, argv, output=output)
        self.socket_path = socket_path
        self.url = url

    def start(self) -> None:
        _make_private(self.socket_path.parent)
        open_files.allow_many()
        super().start()

    def wait_until_ready(self) -> None:
        wait_until_ready(self.name, self._accepts_connections, [self])

    def remove_socket(self) -> None:
        """Once it has stopped. The last server to go removes the folder too."""
        for path in self.socket_path.parent.glob(f"{self.name}*.sock"):
            path.unlink()
        with contextlib.suppress(OSError):
            self.socket_path.parent.rmdir()

    def _accepts_connections(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(1)
            return probe.connect_ex(str(self.socket_path)) == 0


def mongodb(folder: Path) -> Server:
    """Not yet started. Its data is in `folder/mongodb`."""
    data, sockets = folder / "mongodb", socket_folder(folder)
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = sockets / _MONGODB_SOCKET
    argv = [
        str(_mongod_that_reads(folder / "mongodb-version")),
        *("--dbpath", str(data), "--bind_ip", str(path), "--unixSocketPrefix", str(sockets)),
        *("--filePermissions", "0600", "--wiredTigerCacheSizeGB", "0.25", "--quiet"),
        *("--setParameter", "diagnosticDataCollectionEnabled=false"),
    ]
    return Server("mongodb", argv, folder, path, mongodb_url(folder))


def redis(folder: Path, *options: object) -> Server:
    """Not yet started. It keeps nothing on disk: MongoDB is the only record."""
    path = socket_folder(folder) / _REDIS_SOCKET
    argv = [
        str(programs.find("redis-server")),
        *("--port", "0", "--unixsocket", str(path), "--unixsocketperm", "600"),
        *("--dir", str(path.parent), "--save", "", "--appendonly", "no"),
        *map(str, options),
    ]
    return Server("redis", argv, folder, path, redis_url(folder))


def mongodb_url(folder: Path) -> str:
    return "mongodb://" + quote(str(socket_folder(folder) / _MONGODB_SOCKET), safe="")


def redis_url(folder: Path) -> str:
    return f"redis+socket://{socket_folder(folder) / _REDIS_SOCKET}"


def socket_folder(folder: Path) -> Path:
    """The same at every start, so that the servers' URLs are too."""
    inside = folder.resolve() / "sockets"
    if _FIT_FOR_SOCKETS.fullmatch(str(inside)):
        return inside
    digest = hashlib.sha256(os.fsencode(inside)).hexdigest()[:16]
    return Path("/tmp") / f"callboard-{os.geteuid()}-{digest}"  # TMPDIR may be as deep


def _make_private(folder: Path) -> None:
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
        raise Conflict(f"{folder} is needed for sockets, but is not a folder of yours")
    folder.chmod(0o700)


def _mongod_that_reads(version_file: Path) -> Path:
    """MongoDB opens only the files of a release near its own, so the folder records which."""
    mongod = programs.find("mongod")
    release = _release_of(mongod)
    recorded = version_file.read_text().strip() if version_file.exists() else ""
    if not recorded:
        version_file.write_text(release + "\n")
    elif recorded != release:
        if recorded == programs.MONGODB_RELEASE:
            return programs.installed("mongod")
        raise Conflict(
            f"the data in {version_file.parent} is MongoDB {recorded}'s, but {mongod} is "
            f"{release}; put {recorded} on PATH, or upgrade the data and delete {version_file}"
        )
    return mongod


def _release_of(mongod: Path) -> str:
    answer = subprocess.run([mongod, "--version"], capture_output=True, text=True)
    if found := re.search(r"db version v(\d+\.\d+)", answer.stdout):
        return found[1]
    cause = " ".join(answer.stderr.split()) or f"status {answer.returncode}"
    raise Unavailable(f"{mongod} does not run on this machine ({cause}); set CALLBOARD_MONGODB_URL")
