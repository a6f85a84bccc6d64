"""On a real worker, what the daemon or its machine does to a container costs no points."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from callboard.common.limits import MIB
from tests.support.fleet import Fleet
from tests.support.hand_ins import PATIENCE, Homework, benchings
from tests.support.machines import leaving_memory
from tests.support.podman import IMAGE, make_rootfs
from tests.support.programs import cannot_run
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

# It goes on when the test lets it.
PAUSING = "touch /job/waiting; until [ -e /job/go ]; do sleep 0.05; done; "


@pytest.fixture(scope="module")
def fleet(mongodb_server, podman):
    with Fleet(mongodb_server, heartbeat_interval=5, max_attempts=100) as fleet:
        fleet.start_worker("w", env={"DOCKER_HOST": podman.url})
        fleet.client.courses.create("cs1")
        yield fleet


@pytest.fixture(scope="module")
def homework(fleet):
    return Homework(fleet, "hw", image=IMAGE, memory="256m", timeout=300)


def paused(fleet):
    """The job's folder, once its program waits."""
    marks = lambda: list(fleet.worker_folder("w").glob("sandbox/job-*/*/waiting"))  # noqa: E731
    (mark,) = wait_until(marks, "the program to start", PATIENCE)
    mark.unlink()
    return mark.parent


def first_failure(homework, job_id):
    ended = lambda job: job["attempts"] and job["attempts"][0]["status"]  # noqa: E731
    attempt = homework.when(job_id, ended, "its first attempt to end")["attempts"][0]
    assert attempt["status"] == "host_error", attempt
    return attempt["detail"]


def stop_the_container(podman, api, container):
    """With a signal of the daemon's, as when Docker shuts down."""
    api.kill(container)


def restart_the_daemon(podman, api, container):
    podman.process.kill()
    podman.start()


def kill_from_outside(podman, api, container):
    os.kill(api.inspect_container(container)["State"]["Pid"], signal.SIGKILL)


@pytest.mark.parametrize(
    ("fault", "why"),
    [
        (stop_the_container, "the Docker daemon stopped the container"),
        (restart_the_daemon, "the Docker daemon failed"),
        (kill_from_outside, "killed, perhaps from outside"),
    ],
)
def test_a_stage_that_is_cut_short_is_run_again(fleet, homework, podman, fault, why):
    job = homework.hand_in(fault.__name__, PAUSING + "echo 10")
    paused(fleet)
    before = benchings(fleet, "w")

    with podman.client() as api:
        (container,) = api.containers()
        fault(podman, api, container["Id"])

    assert why in first_failure(homework, job)
    if fault is kill_from_outside:  # which might have been the student's own doing
        assert benchings(fleet, "w") == before
    fleet.client.workers.resume("w")
    (paused(fleet) / "go").touch()
    assert homework.outcome(job) == ("graded", 10)
    with podman.client() as api:
        wait_until(lambda: not api.containers(all=True), "every container to go", PATIENCE)


def test_a_program_that_kills_its_own_stage_every_time_gets_its_result(fleet):
    stage = {"image": IMAGE, "entrypoint": ["sh", "-c", "exit 137"], "networking": False}
    fleet.client.assignments.put("cs1", "suicide", {"student_pipeline": [stage]})
    before = benchings(fleet, "w")

    run = fleet.client.runs.submit("cs1", "suicide", [{}])
    fleet.client.runs.wait(run["id"], timeout=PATIENCE)

    (job,) = fleet.client.jobs.list(run["id"])
    assert [attempt["status"] for attempt in job["attempts"]] == ["host_error", "graded"]
    assert benchings(fleet, "w") == before


def test_a_machine_that_runs_out_of_memory_is_not_the_students_fault(fleet, homework, podman):
    if not podman.memory_cgroup:
        cannot_run("limiting podman's memory needs cgroup v1")
    program = PAUSING + "sleep 0.5; dd if=/dev/zero of=/dev/null bs=150M count=1 && echo 10"
    job = homework.hand_in("thirsty", program)
    folder, before = paused(fleet), benchings(fleet, "w")

    with leaving_memory(podman.memory_cgroup, 80 * MIB):
        (folder / "go").touch()
        assert "ran out of memory" in first_failure(homework, job)

    (paused(fleet) / "go").touch()
    assert homework.outcome(job) == ("graded", 10)
    assert benchings(fleet, "w") == before


def test_an_image_for_another_architecture_is_the_hosts_fault(fleet, podman, tmp_path):
    program = bytearray(Path(shutil.which("busybox")).read_bytes())
    program[18:20] = (75).to_bytes(2, "little")  # ELF's e_machine: a VAX, which nothing emulates
    (foreign := tmp_path / "busybox").write_bytes(program)
    foreign.chmod(0o755)
    image = "localhost/foreign:1"
    podman.add_image(image, make_rootfs(tmp_path / "rootfs.tar", foreign), "--arch", "s390x")
    homework = Homework(fleet, "foreign", image=image)

    job = homework.hand_in("ada", "echo 10")

    assert "the image is for s390x" in first_failure(homework, job)
    podman.add_image(image, podman.rootfs)
    fleet.client.workers.resume("w")
    assert homework.outcome(job) == ("graded", 10)
