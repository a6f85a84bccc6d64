import re
import subprocess
import sys

import pytest

from callboard.processes.supervisor import dying_with_parent
from tests.chaos import faults, network
from tests.support.paths import ROOT
from tests.support.programs import cannot_run

KINDS = list(faults.KINDS)


@pytest.fixture(scope="module")
def short_round():
    """In a process of its own, since as root it leaves this machine's network."""
    command = dying_with_parent([sys.executable, "-m", "tests.chaos"])
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def injected(short_round):
    return set(re.findall(r"([a-z-]+) \d", re.search("^Faults: .*", short_round.stdout, re.M)[0]))


@pytest.mark.timeout(900)
def test_the_promises_hold_through_a_fault_of_each_kind(short_round):
    assert short_round.returncode == 0, short_round.stdout + short_round.stderr
    assert injected(short_round) >= {kind for kind in KINDS if not faults.KINDS[kind].needs_network}


@pytest.mark.timeout(900)
def test_that_round_also_cuts_workers_off(request):
    if obstacle := network.why_not():
        cannot_run(obstacle)

    assert injected(request.getfixturevalue("short_round")) == set(KINDS)


def test_a_seed_fixes_the_faults():
    assert faults.plan(7, 200, KINDS) == faults.plan(7, 200, KINDS) != faults.plan(8, 200, KINDS)


def test_a_plan_has_as_many_faults_as_asked_and_never_two_at_once_on_one_subject():
    bursts = faults.plan(7, 200, KINDS)

    assert sum(len({fault.subject for fault in burst.faults}) for burst in bursts) == 200
