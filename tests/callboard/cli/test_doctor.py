import json

from callboard.local import servers
from callboard.processes import ports
from tests.support.servers import running


def doctor(fleet, *flags, status):
    findings = json.loads(fleet.cli("doctor", "--json", *flags, status=status).stdout)
    return {finding["check"]: finding for finding in findings}


def test_a_sound_host_passes_and_hears_which_limits_hold(fleet):
    findings = doctor(fleet, status=0)

    for check in ("api", "token", "cluster token", "mongodb", "redis", "redis eviction", "disk"):
        assert findings[check]["verdict"] == "ok"
    assert "memory" in findings["bubblewrap"]["found"]


def test_each_problem_comes_with_its_mend(fleet, tmp_path):
    fleet.redis.config_set("maxmemory-policy", "allkeys-lru")
    nowhere = f"mongodb://{str(tmp_path / 'none.sock').replace('/', '%2F')}"

    findings = doctor(fleet, "--token", "wrong", "--mongodb-url", nowhere, status=1)

    fleet.redis.config_set("maxmemory-policy", "noeviction")
    problems = {
        name: each["mend"] for name, each in findings.items() if each["verdict"] == "problem"
    }
    assert set(problems) == {"token", "mongodb", "redis eviction"}
    assert "noeviction" in problems["redis eviction"]
    assert "CALLBOARD_MONGODB_URL" in problems["mongodb"]


def test_a_worker_that_runs_in_the_folder_answers_for_itself(fleet):
    fleet.start_worker("a", env={"DOCKER_HOST": "unix:///nonexistent/its-own.sock"})

    findings = doctor(fleet, "--dir", fleet.worker_folder("a"), status=0)

    assert findings["worker"]["found"] == f"a works for {fleet.url}"
    assert "its-own.sock" in findings["docker"]["found"]


def test_redis_cluster_is_refused_by_name(fleet):
    def clustered(folder):
        with ports.bind("127.0.0.1", 0) as free:
            bus = ("--bind", "127.0.0.1", "--cluster-port", free.getsockname()[1])
        with ports.bind("127.0.0.1", 0) as free:
            port = ("--port", free.getsockname()[1])
        return servers.redis(folder, "--cluster-enabled", "yes", *bus, *port)

    with running(clustered) as cluster:
        findings = doctor(fleet, "--broker-url", cluster.url, status=1)

    assert findings["redis"]["found"] == "Redis Cluster is not supported"
