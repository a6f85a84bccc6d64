"""A fleet with two of each role, three workers, and a replica set of three.

Beside it stand two of Broadway's graders, and a webhook's receiver.
"""

import os
import sys
from contextlib import suppress
from functools import cached_property

from pymongo import MongoClient
from pymongo.errors import PyMongoError

from callboard.client import Client, Unavailable
from callboard.common.ids import random_id
from callboard.local import servers
from callboard.processes import ports
from callboard.processes.supervisor import Child
from callboard.settings import variable
from tasks.app import connect_redis
from tests.chaos.network import HUB
from tests.chaos.remains import sandbox_of
from tests.chaos.stand_ins import grader, receiver
from tests.support import podman
from tests.support.api import CLUSTER_TOKEN, OPERATOR_TOKEN
from tests.support.machines import FleetOfMachines
from tests.support.waiting import wait_until

WORKERS = ("a", "b", "c")
PODMANS = {"podman-a": "a", "podman-b": "b"}  # and whose each is
GRADERS = {"grader-http": "http", "grader-ws": "ws"}  # and what each speaks
RECEIVER = "receiver"
MONGODS = ("mongod-1", "mongod-2", "mongod-3")
PATIENCE = 120  # seconds for anything that must come, on however busy a machine
HEALTHY_CPUS = 1
_DISK = "size=40m,nr_inodes=8000"
_LARGE_DISK = "size=2g,nr_inodes=1m"  # above a stage's default limit

# Faults come far faster than in life. With the usual settings, jobs would use up their attempts
# and workers would rest for minutes, as would a job that never reached its grader.
_SETTINGS = {"max_attempts": 100, "cooldown_range": "0.5,1", "pull_allowance": 30}
_ELECTIONS = {"electionTimeoutMillis": 2000, "heartbeatIntervalMillis": 500}


def both(role):
    return f"{role}-1", f"{role}-2"


class Cluster(FleetOfMachines):
    """Without a `network` all of it is on loopback. Each worker knows one web only.

    `with_machines` gives each worker one, which has room for one job's limits but not for two.
    `with_podman` gives two of them a daemon each.
    """

    def __init__(self, network, *, with_machines, with_podman):
        super().__init__(**_SETTINGS, webhook_hosts="127.0.0.1")
        self.stand_ins = {}
        self.podmans = {}  # by worker
        self.webhook_url = None
        self._with_podman = with_podman
        self.network = network
        self._with_machines = with_machines
        self.urls = []
        self.pools, self.models = [], []  # as `survey` last found them
        self._host = HUB if network else "127.0.0.1"
        self._members = {}
        hosts = (*WORKERS, *GRADERS) if network else ()
        self._entrances = {name: network.add_host(name) for name in hosts}

    @property
    def children(self):
        daemons = {f"podman-{name}": each.process for name, each in self.podmans.items()}
        return super().children | self.stand_ins | daemons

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
            env = {variable("url"): self.urls[number % 2]}
            if self._with_podman and name in PODMANS.values():
                env["DOCKER_HOST"] = self._start_podman(name).url
            self.start_worker(name, slots=2, env=env, wait=False)
        self._start_stand_ins()

    def __exit__(self, *failure):
        """The daemons outlive the fleet, to remove the containers that it leaves."""
        fallen = [each for each in self.podmans.values() if each.process.pid is None]
        self.podmans = {}
        for service in fallen:
            self._cleanup.callback(service.start)
        super().__exit__(*failure)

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

    def enlarge_disks(self):
        """Work that a grader can take states no `disk`, and so has a limit above these disks.

        If one fills under it, it rightly waits until some worker can reserve all of that.
        """
        for machine in self.machines.values():
            machine.resize_disk(_LARGE_DISK)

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

    def _start_podman(self, worker):
        """It has to see the worker's folder, but shares none of its machine's limits."""
        mounts = self.machines[worker].mounts if worker in self.machines else ()
        service = podman.running(mounts, self.folder / "logs" / f"podman-{worker}.log")
        return self.podmans.setdefault(worker, self._cleanup.enter_context(service))

    def _start_stand_ins(self):
        port = self._reserve("127.0.0.1")
        self.webhook_url = f"http://127.0.0.1:{port}/hook"
        self._start_stand_in(RECEIVER, receiver, str(port))
        for (name, protocol), url in zip(GRADERS.items(), self.urls, strict=True):
            address = url.removeprefix("http://")
            self._start_stand_in(name, grader, protocol, name, address, CLUSTER_TOKEN)

    def _start_stand_in(self, name, program, *arguments):
        command = [*self._entrances.get(name, []), sys.executable, program.__file__, *arguments]
        log = self.folder / "logs" / f"{name}.log"
        self.stand_ins[name] = Child(name, command, env={"PATH": os.environ["PATH"]}, output=log)
        self.stand_ins[name].start()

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
