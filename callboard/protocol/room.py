"""Room on a worker, and what becomes of a result that a shortage of it has voided."""

from collections.abc import Iterable
from enum import StrEnum
from typing import TypedDict

from callboard.protocol.stages import HOST_IMAGE, Stage, StageConfig, parse_size


class Room(TypedDict):
    """In bytes: what a worker has for jobs, or what one job may use."""

    memory: int  # on the machine
    host_memory: int  # for `host` stages, which the worker's own cgroup limits as well
    disk: int


class Void(StrEnum):
    """Why an attempt says nothing of the job's work, and perhaps nothing of its worker."""

    MEMORY = "memory"  # the host ran out of it
    DISK = "disk"  # likewise, of space or inodes
    CPU = "cpu"  # the stage got too little of it to be timed
    KILLED = "killed"  # by a signal, which may be the job's own
    NO_TURN = "no_turn"  # the room that it waited for did not come free


class Rerun(TypedDict, total=False):
    """How a job is run after a voided attempt."""

    room: Room  # reserved in full
    alone: bool  # with no other job on its worker
    killed: bool  # if a signal ends it again, that is its own doing


def needed(stages: Iterable[StageConfig]) -> Room:
    """Stages run one at a time, and `disk` covers all that they have added together."""
    room = Room(memory=0, host_memory=0, disk=0)
    for stage in stages:
        memory = parse_size(stage.get("memory", Stage.memory))
        room["memory"] = max(room["memory"], memory)
        room["disk"] = max(room["disk"], parse_size(stage.get("disk", Stage.disk)))
        if stage["image"] == HOST_IMAGE:
            room["host_memory"] = max(room["host_memory"], memory)
    return room


def amounts(room: Room) -> dict[str, int]:
    return {"memory": room["memory"], "host_memory": room["host_memory"], "disk": room["disk"]}


def holds(room: Room, jobs: list[Room]) -> bool:
    """Whether all these jobs could use all that they may at once."""
    return all(
        sum(amounts(job)[name] for job in jobs) <= amount for name, amount in amounts(room).items()
    )
