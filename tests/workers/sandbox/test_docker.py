import gzip
import hashlib
import json
import os
import platform
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import docker
import pytest

from callboard.common import limits
from callboard.protocol.job_states import Status
from callboard.protocol.stages import Stage
from tests.support.jobs import crash_a_worker, run, shell
from tests.support.podman import IMAGE
from workers.sandbox import Sandbox
from workers.sandbox.containers import DockerRunner
from workers.sandbox.images import ImageBuild
from workers.sandbox.watch import Watch


@pytest.fixture
def api(podman):
    os.environ["DOCKER_HOST"] = podman.url
    with podman.client() as api:
        yield api
        assert api.containers(all=True) == []


@pytest.fixture
def sandbox(api, tmp_path, bwrap):
    return Sandbox(tmp_path / "jobs", owner="worker-1", bwrap=bwrap)


def test_a_stage_gets_its_fields_and_shares_job_with_the_next(sandbox, api):
    script = "hostname; ls /sys/class/net; grep Cpus_allowed_list /proc/self/status; echo e >&2"
    report = run(
        sandbox,
        shell(f"{script}; echo kept >/job/a", IMAGE, hostname="exam", cpuset_cpus="0"),
        shell("echo too >>/job/a; echo unlogged", logs=False),
        shell('cat /job/a; echo "$N"; exit 3', IMAGE, env={"N": 7}),
    )

    assert report.stdout == "exam\nlo\nCpus_allowed_list:\t0\nkept\ntoo\n7\n"
    assert (report.status, report.success, report.stderr) == (Status.GRADED, False, "e\n")
    assert [stage["exit_code"] for stage in report.stages] == [0, 0, 3]
    assert api.inspect_image(IMAGE)["RepoDigests"][0].endswith(report.stages[0]["image_digest"])


def test_an_entrypoint_replaces_the_images_own_command(sandbox):
    report = run(sandbox, Stage(IMAGE), Stage(IMAGE, entrypoint=("echo", "ours")))

    assert report.stdout == "its own command\nours\n"


@pytest.mark.parametrize(
    ("script", "fields", "ending"),
    [
        ("exec sleep 100 >&- 2>&-", {"timeout": 0.2}, "timed_out"),
        ("exec dd if=/dev/zero of=/dev/null bs=100M count=1", {"memory": "32m"}, "out_of_memory"),
        ("head -c 3000000 /dev/zero >/big; sleep 100", {"disk": "1m"}, "out_of_disk"),
        ("head -c 3000000 /dev/zero >/big", {"disk": "1m"}, "out_of_disk"),
    ],
)
def test_a_container_is_held_to_its_limits(sandbox, script, fields, ending):
    report = run(sandbox, shell(script, IMAGE, **fields))

    assert (report.stages[0]["ending"], report.success) == (ending, False)


def test_a_container_cannot_fork_past_its_limit(sandbox):
    report = run(sandbox, shell("for n in $(seq 40); do sleep 9 & done", IMAGE, processes=16))

    assert "can't fork" in report.stderr


def test_a_line_arrives_while_the_container_runs_and_a_stop_kills_it(sandbox):
    stop = threading.Event()
    stage = shell("echo up; sleep 100", IMAGE)

    report = run(sandbox, stage, stop=stop, on_output=lambda *_: stop.set())

    assert (report.status, report.stdout) == (Status.CANCELLED, "up\n")


def test_a_container_that_answers_the_daemons_sigterm_with_exit_0_has_no_result(sandbox, api):
    stage = shell("trap 'exit 0' TERM; echo up; sleep 100 & wait", IMAGE)

    with ThreadPoolExecutor(1) as daemon:
        stop_it = lambda *_: daemon.submit(api.kill, api.containers()[0], "TERM")  # noqa: E731
        report = run(sandbox, stage, on_output=stop_it)

    assert report.status is Status.HOST_ERROR


@pytest.mark.parametrize("first_line", ["#!/bin/sh", "#!/bin/env sh"])
def test_an_entrypoint_with_windows_line_ends_is_the_graders_fault(sandbox, first_line):
    with sandbox.workspace() as workspace:
        (workspace.path / "run").write_bytes(f"{first_line}\r\necho hello\r\n".encode())
        (workspace.path / "run").chmod(0o755)
        report = run(sandbox, Stage(IMAGE, entrypoint=("/job/run",)), workspace=workspace)

    assert (report.status, "Windows line ends" in report.detail) == (Status.GRADER_ERROR, True)


def test_under_selinux_the_jobs_folders_are_relabelled(tmp_path):
    runner = DockerRunner("tag")
    runner.daemon.api = docker.APIClient("unix:///nonexistent", version="1.41")
    runner.daemon.info = {"NCPU": 2, "SecurityOptions": ["name=seccomp,profile=x", "name=selinux"]}

    with Sandbox(tmp_path, owner="worker-1").workspace() as workspace:
        binds = runner.host_config(Stage(IMAGE), workspace)["Binds"]

    assert binds == [f"{workspace.path}:/job:rw,z"]


def test_a_missing_entrypoint_is_the_graders_fault(sandbox):
    report = run(sandbox, Stage(IMAGE, entrypoint=("/grade.sh",)))

    assert report.status is Status.GRADER_ERROR
    assert "/grade.sh" in report.detail


def test_privileged_needs_the_workers_own_consent(sandbox, tmp_path, bwrap):
    willing = Sandbox(tmp_path, owner="worker-2", allow_privileged=True, bwrap=bwrap)

    assert run(sandbox, shell("true", IMAGE, privileged=True)).status is Status.GRADER_ERROR
    assert sandbox.probe().abilities & {"docker", "privileged"} == {"docker"}
    assert willing.probe().abilities >= {"docker", "privileged"}


def test_networking_and_privileged_reach_the_daemon(tmp_path):
    runner = DockerRunner("tag")
    runner.daemon.api = docker.APIClient("unix:///nonexistent", version="1.41")
    runner.daemon.info = {"NCPU": 2}
    stage = Stage.from_config({"image": IMAGE, "privileged": True})

    with Sandbox(tmp_path, owner="worker-1").workspace() as workspace:
        asked, plain = (runner.host_config(each, workspace) for each in (stage, Stage(IMAGE)))

    assert (asked["NetworkMode"], asked["Privileged"]) == ("default", True)
    assert (plain["NetworkMode"], plain.get("Privileged")) == ("none", None)


def test_a_crashs_containers_are_removed_by_their_own_worker_only(sandbox, api, tmp_path):
    crash_a_worker(tmp_path / "jobs", IMAGE, "echo up; sleep 100")

    Sandbox(tmp_path / "other", owner="worker-1").clean_up()
    assert len(api.containers()) == 1
    sandbox.clean_up()
    assert api.containers(all=True) == []


def test_a_crashs_containers_are_removed_once_the_daemon_is_back(sandbox, api, podman, tmp_path):
    crash_a_worker(tmp_path / "jobs", IMAGE, "echo up; sleep 100")
    podman.process.kill()
    sandbox.clean_up()
    podman.start()

    sandbox.probe()

    assert api.containers(all=True) == []


def test_a_container_whose_id_never_arrived_is_removed(sandbox, api, monkeypatch):
    create = docker.APIClient.create_container

    def lose_the_reply(*arguments, **options):
        create(*arguments, **options)
        raise docker.errors.DockerException("the connection broke")

    monkeypatch.setattr(docker.APIClient, "create_container", lose_the_reply)
    assert run(sandbox, Stage(IMAGE)).status is Status.HOST_ERROR

    sandbox.probe()

    assert api.containers(all=True) == []


def test_a_probe_leaves_a_running_jobs_container_alone(sandbox):
    stage = shell("echo up; until [ -e /job/go ]; do sleep 0.05; done", IMAGE)
    with sandbox.workspace() as workspace:

        def probe(*_):
            sandbox.probe()
            (workspace.path / "go").touch()

        assert run(sandbox, stage, workspace=workspace, on_output=probe).success


def test_a_daemon_that_is_down_is_the_hosts_fault(tmp_path):
    (tmp_path / "dead.sock").touch()
    os.environ["DOCKER_HOST"] = f"unix://{tmp_path}/dead.sock"
    sandbox = Sandbox(tmp_path, owner="worker-1")

    assert run(sandbox, Stage(IMAGE)).status is Status.HOST_ERROR
    assert "DOCKER_HOST" in sandbox.probe().problems["docker"]


def test_an_image_is_built_once_for_each_content_and_old_ones_go(
    sandbox, api, tmp_path, monkeypatch
):
    monkeypatch.setattr(limits, "BUILT_IMAGES", 1)
    (source := tmp_path / "source").mkdir()
    (source / "setup.sh").write_text("echo installing; echo one >/made")

    def build(_=None):
        setup = shell("sh setup.sh", IMAGE)
        return sandbox.build_image(setup, source, "/autograder/source", stop=threading.Event())

    with ThreadPoolExecutor() as slots:
        (name, first), (same_name, second) = slots.map(build, range(2))
    assert (same_name, first.stdout + second.stdout) == (name, "installing\n")
    report = run(sandbox, shell("cat /made; ls /autograder/source", name), Stage(name))
    assert report.stdout == "one\nsetup.sh\nits own command\n"

    (source / "setup.sh").write_text("exit 4")
    nothing, report = build()
    assert (nothing, report.status) == (None, Status.GRADER_ERROR)
    assert report.detail == "the set-up exited with code 4"
    assert api.images(name) == []


def test_a_failed_set_up_stands_for_those_who_waited_and_is_tried_again_later(sandbox, tmp_path):
    (source := tmp_path / "source").mkdir()
    runner, failures, setup = DockerRunner("tag"), {}, shell("echo tried; exit 4", IMAGE)

    def ask():
        return ImageBuild(runner, tmp_path / "images", failures, source, "/autograder/source")

    def finish(build):
        printed = []
        with sandbox.workspace() as workspace:
            watch = Watch(setup, workspace, threading.Event(), 0)
            outcome = build.run(setup, workspace, watch, lambda _, chunk: printed.append(chunk))
        return outcome.exit_code, b"".join(printed)

    first, waiting = ask(), ask()

    assert [finish(first), finish(waiting)] == [(4, b"tried\n"), (4, b"")]
    assert finish(ask()) == (4, b"tried\n")


def _digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def _registry_files(rootfs):
    kind = "application/vnd.oci.image"
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
    layers = {"type": "layers", "diff_ids": [_digest(rootfs)]}
    config = json.dumps({"architecture": architecture, "os": "linux", "rootfs": layers}).encode()
    layer = gzip.compress(rootfs, 1)

    def entry(name, data):
        return {"mediaType": f"{kind}.{name}", "digest": _digest(data), "size": len(data)}

    manifest = {
        "schemaVersion": 2,
        "config": entry("config.v1+json", config),
        "layers": [entry("layer.v1.tar+gzip", layer)],
    }
    blobs = {f"/v2/grader/blobs/{_digest(data)}": data for data in (config, layer)}
    return {"/v2/": b"{}", "/v2/grader/manifests/1": json.dumps(manifest).encode(), **blobs}


@pytest.fixture
def registry(podman):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            status, code = (400, "BROKEN") if "broken" in self.path else (404, "MANIFEST_UNKNOWN")
            error = {"errors": [{"code": code, "message": code.lower().replace("_", " ")}]}
            self.send_response(200 if self.path in server.files else status)
            self.send_header("Content-Type", "application/vnd.oci.image.manifest.v1+json")
            self.end_headers()
            self.wfile.write(server.files.get(self.path, json.dumps(error).encode()))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.files = [], _registry_files(podman.rootfs.read_bytes())
        server.name = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_an_image_is_pulled_once_and_its_digest_recorded(sandbox, registry):
    stage = Stage(f"{registry.name}/grader:1", entrypoint=("/bin/true",))

    first = run(sandbox, stage)
    registry.asked.clear()
    second = run(sandbox, stage)

    assert (first.detail, second.detail, registry.asked) == ("", "", [])
    assert second.stages[0]["image_digest"] == _digest(registry.files["/v2/grader/manifests/1"])


@pytest.mark.parametrize(
    ("image", "status"),
    [
        ("grader:2", Status.GRADER_ERROR),
        ("Not An Image", Status.GRADER_ERROR),
        ("broken:1", Status.HOST_ERROR),
    ],
)
def test_an_unknown_image_is_the_graders_fault_and_a_failed_pull_is_not(
    sandbox, registry, image, status
):
    report = run(sandbox, Stage(f"{registry.name}/{image}"))

    assert report.status is status, report.detail
    assert image in report.detail
