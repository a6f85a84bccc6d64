"""Every process of a one-machine Callboard. `up`, the demo, tests and benchmarks all run this."""

import contextlib
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Self

from urllib3.exceptions import HTTPError, NameResolutionError, SSLError

from callboard.client import Client
from callboard.client.transport import cause, connections
from callboard.common.clock import utcnow
from callboard.common.errors import Unavailable
from callboard.local import servers
from callboard.local.database_setup import prepare_database
from callboard.local.folder import kept_token
from callboard.processes import ports
from callboard.processes.readiness import wait_until_ready
from callboard.processes.supervisor import Child, python_module, stop_all
from callboard.settings import Settings, variable

_NOT_FOR_WORKERS = {
    variable(name)
    for name in (
        *("token", "mongodb_url", "broker_url", "worker_broker_url", "redis_admin_url"),
        *("git_credentials", "oidc_client_secret"),
    )
}
_LOGIN = re.compile(r"(?<=//)[^/]*@")


class System:
    """Nothing runs until `start`, and nothing is restarted but by `tend`.

    `settings` go by their names in `Settings`. They are laid over the environment's, unless
    `inherit_settings` is off, which keeps a throwaway system away from the user's real one. With
    `log_files` each process writes to `folder/logs/NAME.log` instead of our stderr.
    """

    def __init__(
        self,
        folder: Path,
        settings: Mapping[str, object] | None = None,
        *,
        host: str = "127.0.0.1",
        port: int = 0,
        log_files: bool = False,
        inherit_settings: bool = True,
    ) -> None:
        self.folder = folder.resolve()
        (self.folder / "logs").mkdir(parents=True, exist_ok=True)
        self.servers: dict[str, servers.Server] = {}
        self.roles: dict[str, Child] = {}
        self.workers: dict[str, Child] = {}
        self._started: dict[str, datetime] = {}
        self._log_files = log_files

        self._reserved_port = ports.bind(host, port)
        self.url = self.public_url = ports.url_of(self._reserved_port)
        self._port: int = self._reserved_port.getsockname()[1]
        self._address: tuple[object, ...] = ("--host", host, "--port", self._port)
        if sys.platform != "linux":  # Linux lets us keep the port from others while web restarts
            self._reserved_port.close()

        given = {**(settings or {}), "url": self.url}
        self.env = dict(os.environ) if inherit_settings else without_settings()
        self.env |= {variable(name): str(value) for name, value in given.items()}
        for name in ("token", "cluster_token"):
            if not self.env.get(variable(name)):
                self.env[variable(name)] = kept_token(self.folder, name.replace("_", "-"))

    @cached_property
    def client(self) -> Client:
        return Client(self.url, self.env[variable("token")], ca_file=self._ca_file)

    @property
    def _ca_file(self) -> str | None:
        return self.env.get(variable("ca_file"))

    @property
    def children(self) -> dict[str, Child]:
        return {**self.servers, **self.roles, **self.workers}

    def start(self, courses: Path | None = None) -> None:
        """Start the servers, then web and control, and wait until the API is ready."""
        has_data = (self.folder / "mongodb").exists()
        self._start_servers()
        # Stored data may need an upgrade, which can take longer than a role is given to start.
        if courses or has_data or "mongodb" not in self.servers:
            prepare_database(Settings(mongodb_url=self.env[variable("mongodb_url")]), courses)
        for role, flags in {"web": self._address, "control": ["--beat"]}.items():
            self.roles[role] = self.child(role, [role, *flags], self.env)
            self.roles[role].start()
        self.wait_for_api(*self.roles.values())

    def start_worker(self, worker_id: str, *flags: object, env: Mapping[str, str] = {}) -> Child:
        """Does not wait; see `wait_for_workers`. `flags` are those of `callboard worker start`."""
        shared = {name: value for name, value in self.env.items() if name not in _NOT_FOR_WORKERS}
        command = ["worker", "start", worker_id, "--dir", self.worker_folder(worker_id), *flags]
        worker = self.workers[worker_id] = self.child(worker_id, command, {**shared, **env})
        self._started[worker_id] = utcnow()
        worker.start()
        return worker

    def worker_folder(self, worker_id: str) -> Path:
        return self.folder / "workers" / worker_id

    def child(self, name: str, arguments: list[object], env: Mapping[str, str]) -> Child:
        """A `callboard` command, not yet started."""
        output = self.folder / "logs" / f"{name}.log" if self._log_files else None
        return Child(name, python_module("callboard", *arguments), env=env, output=output)

    def wait_for_api(self, *watched: Child) -> None:
        wait_until_ready("the API", self._api_is_ready, watched)

    def wait_for_workers(self, *worker_ids: str) -> None:
        def all_alive() -> bool:
            # The record of a worker that was killed says "alive" for a while yet.
            rows = self.client.workers.list(alive=True)
            since = {row["id"]: datetime.fromisoformat(row["registered_at"]) for row in rows}
            return all(each in since and since[each] >= self._started[each] for each in worker_ids)

        children = [self.workers[worker_id] for worker_id in worker_ids]
        wait_until_ready(f"worker {', '.join(worker_ids)}", all_alive, children)

    def log_tails(self, lines: int) -> str:
        """The last lines of each log file but MongoDB's, which says too much."""
        return "\n".join(
            f"[{name}] {line}"
            for name, child in self.children.items()
            if child.output and name != "mongodb"
            for line in child.output.read_text(errors="replace").splitlines()[-lines:]
        )

    def tend(self) -> None:
        """Restart what has exited, but for a worker that signed off: it was told to leave."""
        for name, child in self.children.items():
            if name not in self.workers or child.exit_status != 0:
                child.tend()

    def stop(self) -> None:
        """Workers go first and servers last, so that each can finish its last words."""
        self.client.close()
        for group in (self.workers, self.roles, self.servers):
            stop_all(group.values())
        self._reserved_port.close()
        for server in self.servers.values():
            server.remove_socket()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _start_servers(self) -> None:
        for setting, own_url, make_server in (
            ("mongodb_url", servers.mongodb_url(self.folder), self._mongodb),
            ("broker_url", servers.redis_url(self.folder), self._redis),
        ):
            # A shell that loaded this folder's `env` names our own servers.
            if _LOGIN.sub("", self.env.get(variable(setting), "")) in ("", own_url):
                server = make_server()
                self.servers[server.name] = server
                self.env[variable(setting)] = server.url
                server.start()
        for server in self.servers.values():
            server.wait_until_ready()

    def _mongodb(self) -> servers.Server:
        return servers.mongodb(self.folder)

    def _redis(self) -> servers.Server:
        return servers.redis(self.folder)

    def _api_is_ready(self) -> bool:
        with contextlib.suppress(HTTPError, ValueError), connections(self._ca_file) as pool:
            try:
                answer = pool.request("GET", f"{self.url}/readyz", headers={"Connection": "close"})
            except (SSLError, NameResolutionError) as error:
                raise Unavailable(
                    f"this machine can't use {self.url}: {cause(error)}; the certificate must be "
                    "for that name, and one of a private authority needs --ca-file"
                ) from None
            if "redis" not in self.servers and answer.json()["redis"] == "down":
                raise Unavailable("can't reach Redis at CALLBOARD_BROKER_URL")
            return answer.status == 200
        return False


@contextlib.contextmanager
def throwaway(**settings: object) -> Iterator[System]:
    """A started system with no workers yet, apart from the user's own, that leaves nothing."""
    with (
        tempfile.TemporaryDirectory(prefix="callboard-") as folder,
        System(Path(folder), settings, log_files=True, inherit_settings=False) as system,
    ):
        system.start()
        yield system


def without_settings() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(variable(""))}
