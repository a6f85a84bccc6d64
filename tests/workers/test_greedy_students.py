"""On real workers, a classmate's greed costs nobody points, and cools no worker."""

from contextlib import nullcontext

import pytest

from callboard.common.limits import MIB
from tests.support import machines
from tests.support.hand_ins import Homework, benchings
from tests.support.machines import TOOLS, FleetOfMachines
from tests.support.programs import cannot_run
from tests.support.students import GREEDY, computing
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

# It works for as long as the test likes: until its machine has the program `done`.
NEIGHBOUR = f"""set -e
    until [ -e {TOOLS}/done ]; do echo >working; rm -f a; head -c 99999 /dev/zero >a; sleep .1; done
    echo 10
"""
FORKER = "for n in $(seq 400); do sleep 1000 >&2 & done; exit 1"


@pytest.fixture(scope="module")
def fleet(mongodb_server):
    if obstacle := machines.why_not():
        cannot_run(obstacle)
    with FleetOfMachines(mongodb_server, heartbeat_interval=5) as fleet:
        fleet.add_machine("small", "size=32m,nr_inodes=2000").limit_cpus(1)
        fleet.start_worker("small", slots=2)
        fleet.client.courses.create("cs1")
        yield fleet


def test_a_program_has_its_time_beside_32_spinning_processes(fleet):
    homework = Homework(fleet, "time", timeout=3)

    spinner = homework.hand_in("spinner", GREEDY["spinner"])
    correct = homework.hand_in("ada", computing(2))

    assert [homework.outcome(correct), homework.outcome(spinner)] == [
        ("graded", 10),
        ("timed_out", 0),
    ]
    assert benchings(fleet, "small") == []


def test_jobs_that_met_a_shortage_wait_for_a_worker_with_room_and_get_what_they_earn(fleet):
    homework = Homework(fleet, "room", disk="48m", memory="256m", timeout=120)
    small, earned = fleet.machines["small"], {}
    for name, program, squeezed, why in [
        ("writer", GREEDY["writer"], nullcontext(), "disk was full"),
        ("litterer", GREEDY["litterer"], nullcontext(), "disk was full"),
        ("hog", GREEDY["hog"], small.leaving_memory(64 * MIB), "ran out of memory"),
        ("forker", FORKER, small.leaving_processes(100), "no more processes"),
    ]:
        neighbour = homework.hand_in(f"beside-{name}", NEIGHBOUR)
        wait_until(lambda: any(small.folder.glob("sandbox/job-*/0/working")), "it to work", 60)
        with squeezed:
            greedy = homework.hand_in(name, program)
            for job_id in (greedy, neighbour):
                job = homework.when(job_id, lambda job: job["waiting_for"], "it to wait for room")
                assert "can reserve its 256 MiB of memory, 48 MiB of disk" in job["waiting_for"]
                assert why in job["attempts"][0]["detail"]
        earned |= {greedy: 0, neighbour: 10}

    fleet.add_machine("large").install("done")
    fleet.start_worker("large", slots=2)

    assert {job: homework.outcome(job)[1] for job in earned} == earned
    assert benchings(fleet, "small") + benchings(fleet, "large") == []
