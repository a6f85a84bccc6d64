import os
import subprocess
import sys
from functools import partial
from itertools import islice

import pytest

from callboard.store import schema
from tests.simulation import features, mirror
from tests.simulation.history import History
from tests.simulation.world import RATES
from tests.support.paths import ROOT
from tests.support.servers import fresh_database

FEWEST, MOST = 200, 1500  # histories in the quick batch, which goes on until it has reached all
MIRRORED = [
    ("pipelines", "models", "webhooks"),
    ("classes", "shortages", "joining"),
    ("lms", "schedule", "clock steps"),
]
MIRRORED_SEEDS = [
    seed
    for wanted in MIRRORED
    for seed in islice(features.seeds_with(*wanted), int(os.environ.get("MIRRORED_EACH", "1")))
]

FAULTS = [
    *RATES,
    *("message reordered", "race", "API down", "disk full", "replica crashed"),
    *("worker killed", "worker paused", "worker told to stop"),
    *("LMS down", "clock stepped ahead", "clock stepped back"),
]
TRANSITIONS = {
    "worker": "joined expired restarted signed_off cooled returned recovered cleared draining "
    "resumed check_failed check_passed removed",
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
    *("upload acknowledged", "upload repeated", "upload: NotAccepted", "scheduled run"),
    *("edit policy acknowledged", "extend acknowledged", "set score acknowledged"),
    *("grade as marked", "grade changed by rules", "LMS took a score", "LMS refused a stale score"),
    *("machine joined", "machine joined again", "enrol: Unauthorized", "heartbeat: WorkerRemoved"),
    *("canary failed its requests", "room reserved", "job run alone"),
    "taken back: an operator removed the worker",
    "taken back: cancelled by staff",
    "taken back: the worker left the fleet",
    "taken back: the worker never received it",
    "taken back: the worker sent no result within 30 s",
    "taken back: the worker stopped sending heartbeats",
    "taken back: the worker was drained",
    "taken back: the worker was restarted",
]


def test_a_quick_batch_keeps_the_promises_and_reaches_every_fault_and_transition():
    moves = [f"{what} {word}" for what, words in TRANSITIONS.items() for word in words.split()]
    unreached = {*FAULTS, *moves, *OTHERS}
    for seed in range(MOST):
        unreached -= History(seed).run().world.reached.keys()
        if seed >= FEWEST and not unreached:
            break
    assert unreached == set()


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
            if unique := [index for index in indexes if index.document.get("unique")]:
                real.db[name].create_indexes(unique)
        history = History(seed, partial(mirror.Database, real.db)).run()
        assert sum(each.compared for each in history.world.store.db.values()) > 100
        for name, docs in records(history).items():
            assert {doc["_id"]: doc for doc in real.db[name].find()} == docs
