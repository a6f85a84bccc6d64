"""Puts junk and forgeries on every queue and prediction key of the fleet's Redis.

No forged answer bears the id of a real request: whoever can read a model's keys can do that, and
nothing is promised against it.
"""

import json
import re
import time
from contextlib import suppress

from redis import RedisError

from callboard.protocol import prediction_wire as wire
from tasks import names
from tasks.notices import JOBS_CHANNEL
from tests.support.junk import JUNK, forged_replies, forged_requests, malformed, message

_TASKS = [
    *(names.SWEEP, names.FINALIZE, names.TICKET, names.NUDGE, names.SETTLE_REPLICAS),
    *(names.SUBMIT_RUN, names.RECEIVE_MODEL, names.SEND_DELIVERIES, "no.such.task"),
]


def send_junk(cluster, rng):
    lists = [*_queues(cluster), *_answer_lists(cluster)]
    pipeline = cluster.redis.pipeline(transaction=False)
    for model in cluster.models:
        lists += [*_request_lists(model), f"predict.{model['id']}.recent"]
        for replica in [*(each["id"] for each in model["replicas"]), "nobody"]:
            lists.append(wire.own_queue_key(model["id"], replica))
            pipeline.set(wire.alive_key(model["id"], replica), rng.choice(JUNK), ex=4)
            pipeline.hset(wire.held_key(model["id"]), replica, rng.choice(JUNK))
        for field in (b"\xff", "seconds", "bucket 99", "bucket x", "outcome ok nobody"):
            pipeline.hset(f"predict.{model['id']}.counts", field, rng.choice(JUNK))
    for key in lists:
        pipeline.lpush(key, *rng.sample(JUNK, len(JUNK)))
    for entry in JUNK:
        pipeline.publish(JOBS_CHANNEL, entry)
    pipeline.execute()


def send_forgeries(cluster, rng):
    models = cluster.models
    arguments = [[], ["tick"], [{"$ne": None}], [None, None], *([each["id"]] for each in models)]
    pipeline = cluster.redis.pipeline(transaction=False)
    for queue in _queues(cluster):
        pipeline.lpush(queue, *(message(task, rng.choice(arguments)) for task in _TASKS))
        pipeline.lpush(queue, *malformed(names.FINALIZE), *malformed(names.NUDGE))
    for key in _answer_lists(cluster):
        pipeline.rpush(key, *forged_replies())
    for key in (key for model in models for key in _request_lists(model)):
        pipeline.rpush(key, *forged_requests())
    pipeline.publish(JOBS_CHANNEL, json.dumps({"course": [], "job": {}, "state": 7}))
    pipeline.execute()


def _queues(cluster):
    pools = map(names.pool_queue, cluster.pools)
    private = map(names.private_queue, cluster.workers)
    return [names.SUBMIT_QUEUE, names.CONTROL_QUEUE, names.FINALIZE_QUEUE, *private, *pools]


def _request_lists(model):
    return [wire.queue_key(model["id"], version) for version in (None, model["version"])]


def _answer_lists(cluster):
    """Their names are in no record, but each web asks for its own once a second."""
    found, until = set(), time.monotonic() + 1.2
    with suppress(RedisError), cluster.redis.monitor() as monitor:
        while time.monotonic() < until:
            found.update(
                re.findall(r"^BLMPOP .* (answers\.\w+)", monitor.next_command()["command"])
            )
    return sorted(found)
