import re
import subprocess
import sys

import pytest

from callboard.processes.supervisor import dying_with_parent
from tests.chaos import faults, network
from tests.chaos.cluster import GRADERS
from tests.support import machines, podman
from tests.support.paths import ROOT
from tests.support.programs import cannot_run

KINDS = list(faults.KINDS)


@pytest.fixture(scope="module")
def short_round():
    """In a process of its own, since as root it leaves this machine's network."""
    command = dying_with_parent([sys.executable, "-m", "tests.chaos", "--seed", "1"])
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def tallied(short_round, figure):
    line = re.search(f"^{figure}: .*", short_round.stdout, re.M)[0]
    return set(re.findall(r"([a-z-]+) \d", line))


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_promises_hold_through_a_fault_of_each_kind(short_round):
    assert short_round.returncode == 0, short_round.stdout + short_round.stderr
    needs_root = {
        name
        for name, it in faults.KINDS.items()
        if it.needs_network or it.needs_machines or it.needs_podman
    }
    assert tallied(short_round, "Faults") >= set(KINDS) - needs_root
    assert tallied(short_round, "Results") >= {"host", *GRADERS}


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_that_round_also_cuts_workers_off_and_makes_them_sick(request):
    if obstacle := network.why_not() or machines.why_not():
        cannot_run(obstacle)

    kinds = {name for name, it in faults.KINDS.items() if not it.needs_podman}
    assert tallied(request.getfixturevalue("short_round"), "Faults") >= kinds


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_that_round_also_runs_jobs_in_containers_and_kills_a_daemon(request):
    if lack := podman.what_is_lacking():
        cannot_run(f"containers need {lack}")

    short_round = request.getfixturevalue("short_round")

    assert "container" in tallied(short_round, "Results")
    assert "kill-podman" in tallied(short_round, "Faults")


def test_a_seed_fixes_the_faults():
    assert faults.plan(7, 200, KINDS) == faults.plan(7, 200, KINDS) != faults.plan(8, 200, KINDS)


def test_a_plan_has_as_many_faults_as_asked_and_never_two_at_once_on_one_subject():
    bursts = faults.plan(7, 200, KINDS)

    assert sum(len({fault.subject for fault in burst.faults}) for burst in bursts) == 200
