"""A Redis user for each machine that joined with a code, so that one can be cut off alone.

That needs `CALLBOARD_REDIS_ADMIN_URL`. Without it, all workers share one user.
"""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from redis import RedisError

from callboard.access import machines
from callboard.settings import Settings, broker
from callboard.store import Store
from callboard.store.records.access import Machine
from tasks.app import connect_redis
from tasks.names import private_queue

log = logging.getLogger(__name__)

_PREFIX = "machine-"
_RULE = re.compile(r"\([^)]*\)|\S+")


def address_for(settings: Settings, machine: Machine, credential: str) -> str:
    """Where a machine that is registering finds Redis. Its user is there by then."""
    if not settings.redis_admin_url:
        return settings.workers_broker
    with _as_admin(settings) as redis:
        _add(redis, settings, [machine])
    shared = urlsplit(settings.workers_broker)
    login = f"{_name(machine)}:{machines.redis_password(credential)}"
    return shared._replace(netloc=f"{login}@{shared.netloc.rpartition('@')[2]}").geturl()


def synchronise(store: Store) -> None:
    """Drop the users of removed machines, with their connections, and restore lost ones."""
    if not store.settings.redis_admin_url:
        return
    with _as_admin(store.settings) as redis:
        # Redis first: a user that is made after this can't be taken for a removed machine's.
        present = {name for name in redis.acl_users() if name.startswith(_PREFIX)}
        wanted = {_name(machine): machine for machine in store.machines.find(machines.ADMITTED)}
        if removed := present - wanted.keys():
            redis.acl_deluser(*removed)
        if missing := wanted.keys() - present:
            _add(redis, store.settings, [wanted[name] for name in missing])


@contextmanager
def _as_admin(settings: Settings) -> Iterator[Any]:
    """A failure is only logged, since control soon synchronises again."""
    redis = connect_redis(broker.verified(settings.require("redis_admin_url"), settings.ca_file))
    try:
        yield redis
    except RedisError as error:
        log.warning("server.unreachable", extra={"server": "Redis", "error": error})
    finally:
        redis.connection_pool.disconnect()


def _add(redis: Any, settings: Settings, added: list[Machine]) -> None:
    """Each may do what the workers' shared user may, but with its own private queue alone."""
    shared = urlsplit(settings.workers_broker).username or "default"
    rules = [
        rule
        for _, name, *its_rules in map(_RULE.findall, redis.acl_list())
        if name == shared
        for rule in its_rules
        if rule != "nopass" and not rule.startswith("#")
    ]
    for machine in added:
        own = [rule.replace(private_queue("*"), private_queue(machine["_id"])) for rule in rules]
        redis.execute_command(
            "ACL SETUSER", _name(machine), "reset", *own, f"#{machine['redis_hash']}"
        )


def _name(machine: Machine) -> str:
    return _PREFIX + machine["hash"][:16]
