"""A fleet as `deploy/` sets one up: the Procfile under honcho, behind nginx, with Redis's ACLs,
a MongoDB that asks for a password, and TLS under a private authority on every connection.
"""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from urllib.parse import quote

import psutil
import trustme
from pymongo import MongoClient

from callboard.client import Client, Unavailable
from callboard.common.ids import random_id
from callboard.local.system import without_settings
from callboard.processes import ports, programs
from callboard.processes.readiness import wait_until_ready
from callboard.processes.supervisor import Child
from callboard.settings import broker, variable
from tasks.app import connect_redis
from tests.support.paths import ROOT
from tests.support.processes import marked
from tests.support.programs import needed
from tests.support.waiting import wait_until

DEPLOY = ROOT / "deploy"
HOST = "127.0.0.1"

_NGINX_CONF = """
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    include upstream.conf;
    include callboard.conf;
}
"""


def output_of(script, *arguments, env=None):
    command = ["sh", DEPLOY / script, *arguments]
    return subprocess.check_output(command, env=os.environ | (env or {}), text=True)


class Hardened(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.children = []
        self.secrets = dict(line.split("=") for line in output_of("new-env.sh", HOST).split())
        self.ports = {name: self._free_port() for name in ("mongodb", "redis", "web", "nginx")}
        self.url = f"https://{HOST}:{self.ports['nginx']}"
        self.ca_file = str(folder / "private ca.pem")

    def start(self):
        nginx = needed("nginx")
        self._issue_certificate()
        self._start_redis()
        self._start_nginx(nginx)
        self._start_mongodb()
        token = self.secrets["CALLBOARD_TOKEN"]
        self.client = self.enter_context(Client(self.url, token, ca_file=self.ca_file))
        self._start_procfile()
        self.worker = wait_until(self._workers, "the worker to join", timeout=120)[0]

    def redis_url(self, user, host=HOST):
        password = self.secrets[f"REDIS_{user.upper()}_PASSWORD"]
        return f"rediss://{user}:{password}@{host}:{self.ports['redis']}"

    def redis(self, user):
        return connect_redis(broker.verified(self.redis_url(user), self.ca_file), timeout=30)

    def mongodb_url(self, login=""):
        tls = f"tls=true&tlsCAFile={quote(self.ca_file)}"
        return f"mongodb://{login}{HOST}:{self.ports['mongodb']}/callboard?{tls}"

    def logs(self):
        told = [child for child in self.children if child.name != "mongodb"]
        return "\n".join(child.output.read_text(errors="replace") for child in told)

    def _free_port(self):
        """Held, but not listened on, so that nobody else is given it."""
        return self.enter_context(ports.bind(HOST, 0)).getsockname()[1]

    def _issue_certificate(self):
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        issued = authority.issue_cert(HOST)
        (self.folder / "tls").mkdir()
        issued.cert_chain_pems[0].write_to_path(self.folder / "tls/cert.pem")
        issued.private_key_pem.write_to_path(self.folder / "tls/key.pem")
        issued.private_key_and_cert_chain_pem.write_to_path(self.folder / "tls/both.pem")

    def _install(self, name, changes):
        """A file of `deploy/`, with only its paths and ports changed."""
        text = (DEPLOY / name).read_text().replace("/etc/callboard", str(self.folder))
        for old, new in changes.items():
            assert old in text
            text = text.replace(old, new)
        (installed := self.folder / Path(name).name).write_text(text)
        return installed

    def _run(self, name, *argv, env=None):
        output = self.folder / f"{name}.log"
        child = Child(name, list(map(str, argv)), env=env, cwd=self.folder, output=output)
        self.children.append(child)
        self.callback(child.kill)
        child.start()
        if name in self.ports:
            wait_until_ready(name, lambda: _listens(self.ports[name]), [child])

    def _start_redis(self):
        (self.folder / "users.acl").write_text(output_of("redis/users.sh", env=self.secrets))
        conf = self._install("redis/redis.conf", {"6379": str(self.ports["redis"])})
        self._run("redis", programs.find("redis-server"), conf, "--bind", HOST)

    def _start_nginx(self, nginx):
        self._install("nginx/upstream.conf", {":1470": f":{self.ports['web']}"})
        self._install("nginx/callboard.conf", {"443": f"{HOST}:{self.ports['nginx']}"})
        (self.folder / "nginx.conf").write_text(_NGINX_CONF)
        self._run("nginx", nginx, "-e", "stderr", "-p", self.folder, "-c", "nginx.conf")

    def _start_mongodb(self):
        (data := self.folder / "mongodb").mkdir()
        self._run(
            *("mongodb", programs.find("mongod"), "--auth", "--dbpath", data, "--nounixsocket"),
            *("--bind_ip", HOST, "--port", self.ports["mongodb"], "--wiredTigerCacheSizeGB", 0.25),
            *("--tlsMode", "requireTLS", "--tlsCertificateKeyFile", self.folder / "tls/both.pem"),
            *("--tlsCAFile", self.ca_file, "--tlsAllowConnectionsWithoutCertificates"),
        )
        with closing(MongoClient(self.mongodb_url())) as first:
            password = self.secrets["MONGODB_ROOT_PASSWORD"]
            first.admin.command("createUser", "root", pwd=password, roles=["root"])
        as_root = MongoClient(self.mongodb_url(f"root:{password}@"), authSource="admin")
        with closing(as_root):
            password = self.secrets["MONGODB_PASSWORD"]
            as_root.callboard.command("createUser", "callboard", pwd=password, roles=["readWrite"])

    def _start_procfile(self):
        settings = {
            "url": self.url,
            "ca_file": Path(self.ca_file).name,  # relative, as people type it
            "mongodb_url": self.mongodb_url(f"callboard:{self.secrets['MONGODB_PASSWORD']}@"),
            "broker_url": self.redis_url("control"),
            "worker_broker_url": self.redis_url("worker"),
            "token": self.secrets["CALLBOARD_TOKEN"],
            "cluster_token": self.secrets["CALLBOARD_CLUSTER_TOKEN"],
        }
        self.env = without_settings() | {variable(name): value for name, value in settings.items()}
        self.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{self.env['PATH']}"
        self.env["XDG_STATE_HOME"] = str(self.folder)
        self.env["TEST_FLEET"] = mark = random_id()
        self.callback(_kill_marked, mark)
        shutil.copy(ROOT / "Procfile", self.folder)
        honcho = (sys.executable, "-m", "honcho", "start", "--port", self.ports["web"])
        self._run("roles", *honcho, "web", "control", "beat", env=self.env)
        # On a loaded machine, web takes longer to start than a new worker waits for it.
        wait_until_ready("the API", lambda: self._workers() is not None, self.children)
        self._run("worker", *honcho, "worker", env=self.env)

    def _workers(self):
        """`None` until the API answers."""
        with suppress(Unavailable):
            return [worker["id"] for worker in self.client.workers.list(alive=True)]


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _kill_marked(mark):
    """honcho's children are in sessions of their own, and outlive it."""
    while left := marked("TEST_FLEET", mark):
        for process in left:
            with suppress(psutil.NoSuchProcess):
                process.kill()
