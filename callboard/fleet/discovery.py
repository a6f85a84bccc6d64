"""Follows the discovery script's list of hosts. It touches only workers that it once listed."""

from datetime import datetime, timedelta
from functools import partial

from callboard.common.hostfile import Hosts
from callboard.common.messages import Message
from callboard.fleet import health_updates, workers
from callboard.fleet.health import UNLISTED, Health
from callboard.protocol.worker_states import Event
from callboard.store import Store


def follow(store: Store, hosts: Hosts, *, now: datetime) -> list[Message]:
    """Reads only the workers for which the list is news. A host with 0 slots is not listed."""
    listed = {host: slots for host, slots in hosts.items() if slots != 0}
    news = [{"health.listed": True, "hostname": {"$nin": list(listed)}}]
    for slots in set(listed.values()):
        names = [host for host in listed if listed[host] == slots]
        as_listed = {"health.listed": True, "health.listed_slots": slots}
        news.append({"hostname": {"$in": names}, "$nor": [as_listed]})
    deadline = now + timedelta(seconds=store.settings.drain_deadline)
    messages: list[Message] = []
    for worker in list(store.workers.find({"$or": news}, workers.BRIEF)):
        if worker["hostname"] in listed:
            edit = partial(_list, listed[worker["hostname"]], now)
        else:
            edit = partial(_drop, deadline, now)
        messages += health_updates.change(store, worker, edit, now=now).messages
    return messages


def _list(slots: int | None, now: datetime, health: Health) -> None:
    if health.listed is False:
        health.note(Event.RESUMED, "the discovery script lists its host again", now)
    health.listed, health.listed_slots = True, slots


def _drop(deadline: datetime, now: datetime, health: Health) -> None:
    if health.listed:
        health.listed = False
        health.hand_back_by(deadline)
        health.note(Event.DRAINING, UNLISTED, now)
