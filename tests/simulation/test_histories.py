import os
import subprocess
import sys
from collections import Counter
from functools import partial

import pytest

from callboard.store import schema
from tests.simulation import mirror
from tests.simulation.history import History
from tests.simulation.world import RATES
from tests.support.paths import ROOT
from tests.support.servers import fresh_database

QUICK_SEEDS = range(300)
MIRRORED_SEEDS = range(int(os.environ.get("MIRRORED_HISTORIES", "3")))

FAULTS = [
    *RATES,
    *("message reordered", "race", "API down", "disk full", "replica crashed"),
    *("worker killed", "worker paused", "worker told to stop"),
]
TRANSITIONS = {
    "worker": "joined expired restarted signed_off cooled returned recovered cleared draining "
    "resumed check_failed check_passed",
    "attempt": "graded timed_out out_of_memory grader_error host_error",
    "run": "complete failed cancelled",
    "model": "REGISTERING REGISTERED DEPLOYING DEPLOYED PARTIALLY_DEPLOYED DEPLOY_FAILED "
    "UNDEPLOYED add add_failed deploy scale rollback rolled_back halted undeploy delete deleted "
    "autoscaled promote",
    "replica new to": "STARTING",
    "replica STARTING to": "READY STOPPING gone",
    "replica READY to": "STARTING STOPPING gone",
    "replica STOPPING to": "gone",
}
OTHERS = [
    *("job given up", "job cancelled while queued", "regrade acknowledged"),
    *("broadway shortcut", "webhook delivered", "report: LeaseLost", "heartbeat: StaleIncarnation"),
    *("second opinion asked", "worker contradicted", "a regrade mended a score"),
    *("proof begun", "proof ended", "worker fell short of the solution"),
    "taken back: cancelled by staff",
    "taken back: the worker left the fleet",
    "taken back: the worker never received it",
    "taken back: the worker sent no result within 30 s",
    "taken back: the worker stopped sending heartbeats",
    "taken back: the worker was drained",
    "taken back: the worker was restarted",
]


def test_a_quick_batch_keeps_the_promises_and_reaches_every_fault_and_transition():
    reached = Counter()
    for seed in QUICK_SEEDS:
        reached += History(seed).run().world.reached
    moves = [f"{what} {word}" for what, words in TRANSITIONS.items() for word in words.split()]
    assert [each for each in (*FAULTS, *moves, *OTHERS) if not reached[each]] == []


def test_a_seed_replays_the_same_steps_in_another_process():
    replay = [sys.executable, "-m", "tests.simulation", "--replay", "7"]
    elsewhere = {**os.environ, "PYTHONHASHSEED": "1"}
    printed = subprocess.check_output(replay, cwd=ROOT, env=elsewhere)
    assert printed.decode().splitlines() == History(7).run().world.story()


def records(history):
    return {name: collection.docs for name, collection in history.world.store.db.items()}


def test_a_seed_decides_the_ids_too():
    assert records(History(1).run()) == records(History(1).run()) != records(History(2).run())


@pytest.mark.parametrize("seed", MIRRORED_SEEDS)
def test_mongodb_gives_the_same_answers_and_ends_with_the_same_records(
    mongodb_server, settings, seed
):
    with fresh_database(mongodb_server, settings) as real:
        for name, indexes in schema.INDEXES.items():
            if unique := [index for index in indexes if index.document["unique"]]:
                real.db[name].create_indexes(unique)
        history = History(seed, partial(mirror.Database, real.db)).run()
        assert sum(each.compared for each in history.world.store.db.values()) > 100
        for name, docs in records(history).items():
            assert {doc["_id"]: doc for doc in real.db[name].find()} == docs
