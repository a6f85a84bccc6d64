"""Workers on a machine like most users': systemd, cgroup v2 and Docker Engine.

The tests share one guest, and the last one shuts it down.
"""

import json
import shlex
from pathlib import Path

import pytest

from tests.hosts.grading import IMAGE, Jobs, stage
from tests.hosts.guest import wait_for
from tests.support.paths import ROOT
from workers.sandbox import apparmor

UNIT_CGROUP = "/sys/fs/cgroup/system.slice/callboard-worker.service"
TAKE_100_MIB = "busybox dd if=/dev/zero of=/dev/null bs=100M count=1"
MIB = 2**20

both_runners = pytest.mark.parametrize("image", ["host", IMAGE])


def doctor(guest, before=""):
    done = guest.attempt(f"cd /; {before} callboard doctor --json")
    assert done.stdout, done.stderr
    return {finding["check"]: finding for finding in json.loads(done.stdout)}


def test_the_installed_worker_has_both_runners_and_the_kernel_holds_its_limits(server, guest):
    worker = server.client.workers.get("guest")

    assert (worker["status"], worker["problems"]) == ("active", {})
    for runner in ("bubblewrap", "docker"):
        for limit in ("memory", "processes", "cpuset_cpus"):
            assert worker["limits"][runner][limit] == "kernel"
    assert guest.run(f"stat -f -c %T {UNIT_CGROUP}; stat -c %U {UNIT_CGROUP}").split() == [
        "cgroup2fs",
        "callboard",
    ]


def test_doctor_as_root_reports_on_the_installed_worker(server, guest):
    findings = doctor(guest)

    assert {name: each["verdict"] for name, each in findings.items()} == dict.fromkeys(
        ["worker", "bubblewrap", "docker", "disk"], "ok"
    )
    assert server.public_url in findings["worker"]["found"]
    assert "/var/lib/callboard" in findings["disk"]["found"]


def test_a_job_that_a_restart_of_docker_stopped_is_run_again(jobs, guest, gate):
    run = jobs.start(stage(IMAGE, f"trap 'exit 143' TERM; {gate.command} & wait", networking=True))
    with gate.holding():
        guest.run("systemctl restart docker")

    job = jobs.finish(run, gate)
    assert (job["success"], job["stdout"]) == (True, "let go")
    assert job["attempts"][0]["status"] == "host_error"


@both_runners
def test_a_stage_that_passes_its_memory_is_stopped(jobs, image):
    job = jobs.run(stage(image, TAKE_100_MIB, memory="32m"))

    assert job["status"] == "out_of_memory"


@both_runners
def test_a_stage_gets_no_more_processes_or_cpus_than_it_asked_for(jobs, image):
    widen = "busybox taskset 3 busybox nproc"
    fork = "for n in $(seq 40); do sleep 600 & echo $n; done"

    job = jobs.run(stage(image, f"{widen}; {fork}", processes=16, cpuset_cpus="1"))

    cpus, *forked = job["stdout"].split()
    assert cpus == "1"
    assert 10 <= len(forked) < 16
    assert "fork" in job["stderr"]


def test_a_job_with_twelve_busy_processes_gets_no_more_cpu_than_one_with_one(jobs, guest, gate):
    for count in (12, 1):
        script = f"for n in $(seq {count}); do while :; do :; done & done; {gate.command}; wait"
        jobs.start(stage("host", script, cpuset_cpus="0", networking=True))
        with gate.holding():
            pass

    def cpu_seconds():
        lines = guest.run(f"grep -h usage_usec {UNIT_CGROUP}/callboard-*-*/cpu.stat")
        return [int(line.split()[1]) / 1e6 for line in lines.splitlines()]

    before = cpu_seconds()

    def shares():
        used = [now - then for now, then in zip(cpu_seconds(), before, strict=True)]
        return sum(used) > 5 and [each / sum(used) for each in used]

    assert wait_for(shares, "five seconds of CPU") == pytest.approx([0.5, 0.5], abs=0.2)


def test_a_host_stage_owns_what_a_containers_root_left(jobs):
    job = jobs.run(
        stage(IMAGE, "umask 077; mkdir /job/out; id -u > /job/out/by"),
        stage("host", "chmod 644 out/by && cat out/by"),
    )

    assert (job["success"], job["stdout"]) == (True, "0\n")


def test_a_containers_own_files_count_towards_its_disk(jobs):
    job = jobs.run(stage(IMAGE, "dd if=/dev/zero of=/big bs=1M count=30", disk="8m"))

    assert not job["success"]
    assert "disk limit" in job["detail"]


def test_an_entrypoint_with_windows_line_ends_is_the_graders_error(jobs):
    job = jobs.run(
        stage("host", r"printf '#!/bin/sh\r\n' > run && chmod +x run"),
        stage(IMAGE, "", entrypoint=["/job/run"]),
    )

    assert job["status"] == "grader_error"
    assert "Windows line ends" in job["detail"]


def test_an_image_for_another_architecture_is_no_zero(jobs, guest):
    # Byte 18 of a program names its machine, and 183 is arm64.
    guest.run(r"""
        cd $(mktemp -d) && cp /usr/bin/busybox .
        printf '\267' | dd of=busybox bs=1 seek=18 conv=notrunc
        tar -c . | docker import --platform linux/arm64 - localhost/arm
    """)

    run = jobs.start(stage("localhost/arm", "", entrypoint=["/busybox"]))

    attempt = jobs.first_attempt(run)
    assert attempt["status"] == "host_error"
    assert "is for arm64" in attempt["detail"]


def test_a_container_that_is_killed_within_its_own_memory_is_run_again(jobs, guest, gate):
    # As when the machine runs out, except that the kernel can pick no other process.
    guest.run("systemctl set-property --runtime containers.slice MemoryMax=64M")
    script = f"{gate.command} && exec {TAKE_100_MIB}"
    run = jobs.start(stage(IMAGE, script, memory="200m", networking=True))
    with gate.holding():
        pass
    with gate.holding():
        guest.run("systemctl set-property --runtime containers.slice MemoryMax=infinity")

    job = jobs.finish(run, gate)
    assert (job["attempts"][0]["status"], job["success"]) == ("host_error", True)


def test_doctor_in_a_users_own_service_sees_its_cgroup_and_what_the_user_lacks(guest):
    guest.run("useradd --create-home --uid 2000 ta && systemctl start user@2000")
    as_user = "runuser -u ta -- env XDG_RUNTIME_DIR=/run/user/2000"

    # This policy makes the kernel kill the whole cgroup at once, as it does a pod's container.
    findings = doctor(
        guest, f"{as_user} systemd-run --user --pipe --quiet -p Delegate=yes -p OOMPolicy=kill"
    )

    assert "memory kernel" in findings["bubblewrap"]["found"]
    assert "group docker" in findings["docker"]["mend"]
    assert "singleProcessOOMKill" in findings["out of memory"]["mend"]
    assert "sudo" in findings["worker"]["mend"]


def test_the_profile_that_is_advised_on_ubuntu_loads_and_is_that_of_its_bwrap_alone(guest):
    bwrap = "/opt/Zoë's [cache]/bwrap"
    guest.run(f"install -D /usr/bin/bwrap {shlex.quote(bwrap)}")

    guest.run('sudo() { "$@"; }\n' + apparmor.allowing(Path(bwrap)))

    def profile_of(program):
        return guest.run(f"{shlex.quote(program)} --bind / / cat /proc/self/attr/current")

    assert profile_of(bwrap).startswith("callboard-bwrap-")
    assert "callboard" not in profile_of("/usr/bin/bwrap")


def test_the_compose_worker_holds_its_jobs_to_their_memory_and_keeps_no_privilege(server, guest):
    guest.run("mkdir -p /srv/deploy/tls")
    for name, file in {
        "compose.yaml": ROOT / "deploy/compose.yaml",
        "compose.override.yaml": ROOT / "tests/hosts/compose.override.yaml",
        "new-env.sh": ROOT / "deploy/new-env.sh",
        "tls/ca.pem": Path(server.env["CALLBOARD_CA_FILE"]),
    }.items():
        guest.run(f"cat >/srv/deploy/{name}", stdin=file.read_text())
    guest.run(f"""
        mkdir -p /tmp/worker/etc /tmp/worker/tmp /tmp/worker/var/lib/callboard && cd /tmp/worker
        cp -a /bin /lib /lib64 /sbin . && chmod 1777 tmp && chown 1470 var/lib/callboard
        tar -c . | docker import --change "ENV PATH=/opt/callboard/bin:$PATH" - callboard-worker
        cd /srv/deploy && sh new-env.sh callboard.test >.env
        export CALLBOARD_CLUSTER_TOKEN={server.env["CALLBOARD_CLUSTER_TOKEN"]}
        SERVER_URL={server.public_url} WORKER_MEMORY=1g \
            docker compose up --detach --no-deps --no-build worker
    """)

    def has_joined():
        state = guest.run("docker inspect --format '{{.RestartCount}}' callboard-worker-1")
        assert state == "0\n", guest.run("docker logs callboard-worker-1 2>&1")
        return "compose-1" in [each["id"] for each in server.client.workers.list()]

    wait_for(has_joined, "the Compose worker to join")
    with Jobs(server.client, {"by": "compose"}) as jobs:
        within, beyond = (jobs.run(stage("host", TAKE_100_MIB, memory=m)) for m in ("200m", "32m"))
    first = guest.run("""
        docker exec callboard-worker-1 cat /sys/fs/cgroup/memory.max /proc/1/status
        docker stop callboard-worker-1
        docker inspect --format 'Exit: {{.State.ExitCode}}' callboard-worker-1
    """)

    assert (within["success"], beyond["status"]) == (True, "out_of_memory")
    assert beyond["stages"][0]["peak_memory_bytes"] <= 33 * MIB
    said = {" ".join(line.split()) for line in first.splitlines()}
    none = "0" * 16
    assert {str(1024 * MIB), "Uid: 1470 1470 1470 1470", "Exit: 0"} <= said
    assert {f"CapPrm: {none}", f"CapBnd: {none}"} <= said


def test_at_shutdown_a_running_container_finishes_before_docker_stops(server, guest, jobs, gate):
    def worker():
        return server.client.workers.get("guest")

    run = jobs.start(
        stage(IMAGE, gate.command, networking=True), stage(IMAGE, "echo , and another")
    )
    with gate.holding():
        guest.attempt("systemctl poweroff")  # ssh may be cut off before it has the status
        wait_for(lambda: worker()["status"] == "draining", "the drain")

    job = jobs.finish(run)
    assert (job["success"], job["stdout"]) == (True, "let go, and another\n")
    wait_for(lambda: guest.qemu.exit_status == 0, "the guest to power off")
    assert not worker()["alive"]
