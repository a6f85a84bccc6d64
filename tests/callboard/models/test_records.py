"""A model's stored shape, and records that a later release wrote."""

from datetime import UTC, datetime

import bson
import pytest
from bson import CodecOptions

from callboard.common import limits
from callboard.common.documents import pack
from callboard.models import catalog, operations
from callboard.models.desired_state import Placement
from callboard.models.records import Model, ReplicaState
from callboard.models.registry import transfers
from callboard.models.registry.transfers import Origin
from callboard.models.rollout import deploys
from callboard.store.records.models import Ending, OperationKind
from tests.support.deploying import zipped

NOW = datetime(2026, 1, 1, tzinfo=UTC)
LARGE = 8 * limits.GIB  # MongoDB's driver reads this as an `Int64`
LATER = {"added_later": {"a": 1}}


def stored(more=None, timeout=300.0):
    """A model as format 1 has it, after a trip through BSON, with `more` in each of its parts."""
    more = more or {}
    version = {
        "id": "v",
        "number": 1,
        "created_at": NOW,
        "file": {"id": "f", "sha256": "0" * 64, "size": LARGE, **more},
        "packed_spec": '{"runtime":"python"}',
        "memory_bytes": LARGE,
        "expires_at": None,
        "error": None,
    }
    wanted = {
        "version": 1,
        "placement": {"replicas": 1, "workers": [], "labels": ["a=b"], "excluded": [], **more},
        "pace": {"max_unavailable": "25%", "max_surge": None, **more},
        "timeout": timeout,
        "rollback": True,
        "phase": "accepted",
        "stand_ins": 0,
        "error": None,
    }
    replica = {
        "id": "r",
        "worker": "w",
        "incarnation": "i",
        "version": 1,
        "memory_bytes": LARGE,
        "state": "READY",
        "since": NOW,
        "deadline": None,
        "moving": False,
        "stop_heard": False,
    }
    failure = {
        "replica": "q",
        "worker": "w",
        "version": 1,
        "fault": "host",
        "reason": "it broke",
        "at": NOW,
        "count": 1,
        "retry_at": NOW,
    }
    model = {
        "_id": "id",
        "name": "m",
        "created_at": NOW,
        "revision": 3,
        "state": "DEPLOYED",
        "reason": None,
        "versions": [version | more],
        "last_number": 1,
        "generation": 1,
        "wanted": wanted | more,
        "deadline": None,
        "target": 1,
        "replicas": [replica | more],
        "failures": [failure | more],
        "deployed_versions": [1],
        "check_at": None,
        "fleet": "digest",
        "extra": {"ml_commons": "{}", "group": None, **more},
    }
    return bson.decode(bson.encode(model | more), CodecOptions(tz_aware=True))


@pytest.mark.parametrize("timeout", [5, 2.5, 300.0])
def test_a_models_stored_fields_are_written_as_they_were_read_to_the_byte(timeout):
    document = stored(timeout=timeout)

    model = Model.from_doc(document)

    assert model.replicas[0].state is ReplicaState.READY
    assert bson.encode(fields_of(document, model.to_doc())) == bson.encode(document)


def fields_of(old, new):
    """`new`, without the fields that have been added since `old` was stored."""
    if isinstance(old, dict):
        return {name: fields_of(value, new[name]) for name, value in old.items()}
    if isinstance(old, list):
        return [fields_of(*pair) for pair in zip(old, new, strict=True)]
    return new


def test_unknown_keys_are_ignored_in_every_part_of_a_model():
    assert Model.from_doc(stored(LATER)) == Model.from_doc(stored())


def test_a_change_leaves_a_models_unknown_field_stored(store, clock):
    store.models.insert_one(stored(LATER))

    deploys.scale(store, "id", 2, now=clock())

    assert catalog.named(store, "m").wanted.placement.replicas == 2
    assert store.models.find_one()["added_later"] == LATER["added_later"]


def test_unknown_keys_are_ignored_in_an_arrival_its_options_and_an_operation(store, clock):
    model = transfers.expect(store, "m", Origin(1), {}, extra={}, now=clock()).value
    notes = {"function_name": "CUSTOM", "worker_node": []}
    operation = operations.begin(store, OperationKind.REGISTER, model, notes, now=clock())
    store.arrivals.update_one({}, {"$set": LATER | {"options": pack(LATER | {"threads": 2})}})
    store.operations.update_one({}, {"$set": LATER})

    transfers.put_chunk(store, model, model.versions[0], 0, [zipped()], now=clock())

    spec = catalog.named(store, "m").versions[0].spec
    assert (spec["threads"], "added_later" in spec) == (2, False)
    assert operations.get(store, operation["_id"], now=clock())["ending"] == Ending.DONE


@pytest.mark.parametrize(
    ("placement", "words"),
    [
        (Placement(), "one on every worker"),
        (Placement(labels=["gpu=yes"], excluded=["a"]), "one on every worker with gpu=yes but a"),
        (Placement(workers=["a", "b"]), "one on each of a, b"),
        (Placement(2), "2 spread over all workers"),
    ],
)
def test_a_placement_is_described_in_plain_words(placement, words):
    assert placement.describe() == words
