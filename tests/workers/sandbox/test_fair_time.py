"""Real stages that compete for one CPU."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from callboard.protocol.job_states import Status
from tests.support import students
from tests.support.jobs import run, shell
from tests.support.podman import IMAGE

pytestmark = pytest.mark.slow

CPU = str(min(os.sched_getaffinity(0)))


@contextmanager
def spinning(sandbox, image="host"):
    stop, started = threading.Event(), threading.Event()
    script = students.GREEDY["spinner"].replace("wait", "echo; wait")
    stage = shell(script, image, cpuset_cpus=CPU, timeout=600)
    with ThreadPoolExecutor(1) as slot:
        slot.submit(run, sandbox, stage, stop=stop, on_output=lambda *_: started.set())
        try:
            assert started.wait(60)
            yield
        finally:
            stop.set()


def beside_a_spinner(sandbox, image):
    with spinning(sandbox, image):
        return run(sandbox, shell(students.computing(1), image, cpuset_cpus=CPU, timeout=1.7))


def test_a_stage_is_not_charged_for_its_neighbour(sandbox, either_way):
    report = beside_a_spinner(sandbox, "host")

    assert (report.status, report.stdout) == (Status.GRADED, "10\n"), report.detail


def test_nor_is_a_container(sandbox, podman):
    os.environ["DOCKER_HOST"] = podman.url

    report = beside_a_spinner(sandbox, IMAGE)

    assert (report.status, report.stdout) == (Status.GRADED, "10\n"), report.detail


def test_nor_is_a_harness_that_waits_for_a_students_command(sandbox, grade):
    manifest = f"""as_student = true
        timeout = 2.5
        cpuset_cpus = "{CPU}"
        [[stages]]
        run = "as-student sh answer.sh"
    """
    with spinning(sandbox), spinning(sandbox):
        result = grade({"callboard.toml": manifest}, {"answer.sh": students.computing(1)})

    assert (result["stdout"], result["score"]) == ("10\n", 1), result["detail"]
