import json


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
