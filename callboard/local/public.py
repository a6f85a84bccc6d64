"""`up --public`: a system whose web and Redis serve other machines, over TLS."""

import logging
import os
import subprocess
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

import redis
from cryptography import x509

from callboard.common.clock import utcnow
from callboard.common.private_files import write_private
from callboard.common.shipped import shipped
from callboard.local import servers
from callboard.local.authority import Authority, pem_of
from callboard.local.folder import kept_token
from callboard.local.system import System
from callboard.processes import ports
from callboard.processes.supervisor import Child
from callboard.processes.tls import KeyPair
from callboard.settings import variable

log = logging.getLogger(__name__)

_RENEWAL_PAUSE = timedelta(hours=1)
_REDIS_USERS = ("admin", "control", "worker", "submitter")


class PublicSystem(System):
    """Others reach it as `name`. Without a `pair`, a private authority vouches for that name.

    Redis takes the port after web's, or any free one if web does.
    """

    def __init__(
        self,
        folder: Path,
        name: str,
        pair: KeyPair | None = None,
        *,
        host: str | None = None,
        port: int = 0,
        **options: Any,
    ) -> None:
        if pair:
            pair.context()  # a wrong file is refused before anything starts
        self._host = host or ("::" if ":" in name else "0.0.0.0")
        super().__init__(folder, host=self._host, port=port, **options)
        self._name, self._redis_port = name, port and port + 1
        self._own_workers_env: dict[str, str] = {}
        self._authority: Authority | None = None
        if pair:
            self._pair, self._own_name = pair, name
            self._trust_if_self_signed(pair)
        else:
            # This machine may not know itself by its public name, as behind NAT.
            self._own_name = ports.reached_at(self._host)
            self._authority = Authority(self.folder / "tls", now=utcnow())
            self._renew_at = self._authority.issue([name, self._own_name], now=utcnow())
            self._pair = self._authority.pair
            self._trust(self._authority.pem)
        self._given_to_redis = self._pair.changed_at()
        self._address += ("--cert", self._pair.cert, "--key", self._pair.key)
        self.url = f"https://{ports.address(self._own_name, self._port)}"
        self.public_url = f"https://{ports.address(name, self._port)}"
        self.env |= {variable("url"): self.url, variable("public_url"): self.public_url}

    def start_worker(self, worker_id: str, *flags: object, env: Mapping[str, str] = {}) -> Child:
        return super().start_worker(worker_id, *flags, env={**self._own_workers_env, **env})

    def tend(self) -> None:
        """Web notices a new certificate by itself, and Redis is told."""
        super().tend()
        if self._authority and self._renew_at <= utcnow():
            self._renew(self._authority)
        if "redis" in self.servers and self._given_to_redis != self._pair.changed_at():
            self._given_to_redis = self._pair.changed_at()
            self._reload_redis()

    def _renew(self, authority: Authority) -> None:
        try:
            self._renew_at = authority.issue([self._name, self._own_name], now=utcnow())
            log.info("certificate.renewed")
        except OSError as error:  # the present one has a month to run
            self._renew_at = utcnow() + _RENEWAL_PAUSE
            log.warning("certificate.not_renewed", extra={"error": error})

    def _reload_redis(self) -> None:
        path = str(self.servers["redis"].socket_path)
        try:
            with redis.Redis(
                unix_socket_path=path, username="admin", password=self._password("admin")
            ) as admin:
                admin.config_set("tls-cert-file", str(self._pair.cert))
        except redis.RedisError as error:  # it reads them when it starts, or when they next change
            log.warning("certificate.unusable", extra={"server": "Redis", "error": error})

    def _trust_if_self_signed(self, pair: KeyPair) -> None:
        last = x509.load_pem_x509_certificates(pair.cert.read_bytes())[-1]
        if last.issuer == last.subject:
            self._trust(pem_of(last))

    def _trust(self, authority: str) -> None:
        """Beside any that was set already, as for a Redis of the operator's own."""
        ca_file = self.folder / "ca.pem"
        others = self.env.get(variable("ca_file"))
        if others and Path(others).resolve() != ca_file:
            authority += Path(others).read_text(errors="replace")
        write_private(ca_file, authority)
        self.env[variable("ca_file")] = str(ca_file)

    def _redis(self) -> servers.Server:
        with ports.bind(self._host, self._redis_port) as free:
            port = free.getsockname()[1]
        users = self.folder / "redis-users.acl"
        write_private(users, self._users())
        server = servers.redis(
            self.folder,
            *("--bind", self._host, "--tls-port", port, "--tls-auth-clients", "no"),
            *("--tls-cert-file", self._pair.cert, "--tls-key-file", self._pair.key),
            *("--aclfile", users),
        )

        def on_socket(user: str) -> str:
            return servers.redis_url(self.folder).replace("//", f"//{self._login(user)}@", 1)

        def for_workers(host: str) -> str:
            return f"rediss://{self._login('worker')}@{ports.address(host, port)}"

        server.url = on_socket("control")
        self.env[variable("redis_admin_url")] = on_socket("admin")
        self.env[variable("worker_broker_url")] = for_workers(self._name)
        self._own_workers_env[variable("worker_broker_url")] = for_workers(self._own_name)
        return server

    def _users(self) -> str:
        passwords = {
            f"REDIS_{each.upper()}_PASSWORD": self._password(each) for each in _REDIS_USERS
        }
        script = shipped("deploy/redis/users.sh")
        return subprocess.check_output(["sh", script], env=os.environ | passwords, text=True)

    def _login(self, user: str) -> str:
        return f"{user}:{self._password(user)}"

    def _password(self, user: str) -> str:
        return kept_token(self.folder, f"redis-{user}-password")
