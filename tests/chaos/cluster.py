"""A fleet with two of each role, three workers, and a replica set of three."""

from contextlib import suppress
from functools import cached_property

from pymongo import MongoClient
from pymongo.errors import PyMongoError

from callboard.client import Client, Unavailable
from callboard.common.ids import random_id
from callboard.local import servers
from callboard.processes import ports
from callboard.settings import variable
from tasks.app import connect_redis
from tests.chaos.network import HUB
from tests.chaos.remains import sandbox_of
from tests.support.api import OPERATOR_TOKEN
from tests.support.machines import FleetOfMachines
from tests.support.waiting import wait_until

WORKERS = ("a", "b", "c")
MONGODS = ("mongod-1", "mongod-2", "mongod-3")
PATIENCE = 120  # seconds for anything that must come, on however busy a machine
HEALTHY_CPUS = 1
_DISK = "size=40m,nr_inodes=8000"

# Faults come far faster than in life. With the usual settings, jobs would use up their attempts
# and workers would rest for minutes.
_SETTINGS = {"max_attempts": 100, "cooldown_range": "0.5,1"}
_ELECTIONS = {"electionTimeoutMillis": 2000, "heartbeatIntervalMillis": 500}


def both(role):
    return f"{role}-1", f"{role}-2"


class Cluster(FleetOfMachines):
    """Without a `network` all of it is on loopback. Each worker knows one web only.

    `with_machines` gives each worker one, which has room for one job's limits but not for two.
    """

    def __init__(self, network, *, with_machines):
        super().__init__(**_SETTINGS)
        self.network = network
        self._with_machines = with_machines
        self.urls = []
        self.pools, self.models = [], []  # as `survey` last found them
        self._host = HUB if network else "127.0.0.1"
        self._members = {}
        self._entrances = {name: network.add_host(name) for name in WORKERS} if network else {}

    def start(self):
        self._start_redis()
        self._start_replica_set()
        for name in both("web"):
            port = self._reserve(self._host)
            self.urls.append(f"http://{self._host}:{port}")
            self._start_role(name, "web", "--host", self._host, "--port", port)
        for role in ("control", "beat"):
            for name in both(role):
                self._start_role(name, role)
        self.wait_for_webs()
        for number, name in enumerate(WORKERS):
            if self._with_machines:
                self.add_machine(name, _DISK).limit_cpus(HEALTHY_CPUS)
            url = {variable("url"): self.urls[number % 2]}
            self.start_worker(name, slots=2, env=url, wait=False)

    def stop(self):
        super().stop()
        for name in self.workers:  # one that was killed leaves its cgroups to its next start
            sandbox_of(self, name).clean_up()

    def child(self, name, arguments, env):
        child = super().child(name, arguments, env)
        child.argv[:0] = self._entrances.get(name, [])
        return child

    @cached_property
    def redis(self):
        return connect_redis(self.broker_url, timeout=PATIENCE)

    def wait_for_webs(self):
        for url in self.urls:
            self.url = url
            self.wait_for_api(*(self.roles[name] for name in both("web")))

    def survey(self):
        """Look up what names the keys in Redis, while there is an API to ask."""
        with suppress(PyMongoError, Unavailable), Client(self.url, OPERATOR_TOKEN) as client:
            self.pools = self.store.workers.distinct("pool")
            self.models = list(client.models.list())

    def live_workers(self):
        with Client(self.url, OPERATOR_TOKEN) as client:
            return {worker["id"] for worker in client.workers.list(alive=True)}

    def primary(self):
        def find():
            for name, member in self._members.items():
                with suppress(PyMongoError):
                    if member.admin.command("hello")["isWritablePrimary"]:
                        return name
            return None

        return wait_until(find, "a primary", PATIENCE)

    def step_down(self):
        """Forced, so the next primary may lack writes that no majority had."""

        def stepped_down():
            with suppress(PyMongoError):
                primary = self._members[self.primary()]
                return primary.admin.command("replSetStepDown", 2, force=True)

        wait_until(stepped_down, "the primary to step down", PATIENCE)

    def _reserve(self, host):
        return self._cleanup.enter_context(ports.bind(host, 0)).getsockname()[1]

    def _start_role(self, name, *arguments):
        self.roles[name] = self.child(name, list(arguments), self.env)
        self.roles[name].start()

    def _start_redis(self):
        server = self.servers["redis"] = servers.redis(self.folder)
        port, password = self._reserve(self._host), random_id()
        server.argv += ["--bind", self._host, "--port", str(port), "--requirepass", password]
        self.env[variable("broker_url")] = f"redis://:{password}@{self._host}:{port}"
        server.start()

    def _start_replica_set(self):
        addresses = [self._start_member(name) for name in MONGODS]
        for server in self.servers.values():
            server.wait_until_ready()
        members = [{"_id": number, "host": host} for number, host in enumerate(addresses)]
        config = {"_id": "chaos", "members": members, "settings": _ELECTIONS}
        with MongoClient(addresses[0], directConnection=True) as first:
            first.admin.command("replSetInitiate", config)
        self.primary()
        self.env[variable("mongodb_url")] = f"mongodb://{','.join(addresses)}/?replicaSet=chaos"

    def _start_member(self, name):
        server = self.servers[name] = servers.mongodb(self.folder / name)
        port = self._reserve("127.0.0.1")
        server.argv[server.argv.index("--bind_ip") + 1] += ",127.0.0.1"
        server.argv += ["--port", str(port), "--replSet", "chaos", "--oplogSize", "100"]
        server.start()
        waits = {"socketTimeoutMS": 5000, "serverSelectionTimeoutMS": 300}
        member = MongoClient("127.0.0.1", port, directConnection=True, **waits)
        self._members[name] = self._cleanup.enter_context(member)
        return f"127.0.0.1:{port}"

    def log_tails(self, lines):
        return "\n".join(
            f"[{name}] {line}"
            for name in (*self.roles, *self.workers)
            for line in self.log(name).splitlines()[-lines:]
        )
