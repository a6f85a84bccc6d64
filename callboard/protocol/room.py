"""Room on a worker, and what becomes of a result that a shortage of it has voided."""

from collections.abc import Iterable
from enum import StrEnum
from typing import TypedDict, cast

from callboard.protocol.stages import HOST_IMAGE, Stage, StageConfig, parse_size


class Room(TypedDict):
    """What a worker has for jobs, or what one job may use."""

    memory: int  # bytes, on the machine
    host_memory: int  # for `host` stages, which the worker's own cgroup limits as well
    disk: int
    processes: int  # of `host` stages, likewise


class Void(StrEnum):
    """Why an attempt says nothing of the job's work, and perhaps nothing of its worker."""

    MEMORY = "memory"  # the host ran out of it
    DISK = "disk"  # likewise, of space or inodes
    PROCESSES = "processes"  # its cgroup allowed no more
    CPU = "cpu"  # the stage got too little of it to be timed
    KILLED = "killed"  # by a signal, which may be the job's own
    NO_TURN = "no_turn"  # the room that it waited for did not come free


class Rerun(TypedDict, total=False):
    """How a job is run after a voided attempt."""

    room: Room  # reserved in full
    alone: bool  # with no other job on its worker
    killed: bool  # if a signal ends it again, that is its own doing


def rerun_after(void: Void, before: Rerun, stages: Iterable[StageConfig]) -> Rerun:
    """The same as `before` once the job can be given no more."""
    if void is Void.NO_TURN:
        return before
    if void is Void.KILLED:
        return before | {"killed": True}
    if void is Void.CPU or "room" in before:
        return before | {"alone": True}
    return before | {"room": needed(stages)}


def needed(stages: Iterable[StageConfig]) -> Room:
    """Stages run one at a time, and `disk` covers all that they have added together."""
    room = Room(memory=0, host_memory=0, disk=0, processes=0)
    for stage in stages:
        memory = parse_size(stage.get("memory", Stage.memory))
        room["memory"] = max(room["memory"], memory)
        room["disk"] = max(room["disk"], parse_size(stage.get("disk", Stage.disk)))
        if stage["image"] == HOST_IMAGE:
            room["host_memory"] = max(room["host_memory"], memory)
            room["processes"] = max(room["processes"], stage.get("processes", Stage.processes))
    return room


def amounts(room: Room) -> dict[str, int]:
    return cast(dict[str, int], room)


def holds(room: Room, jobs: list[Room]) -> bool:
    """Whether all these jobs could use all that they may at once."""
    return all(
        sum(amounts(job)[name] for job in jobs) <= amount for name, amount in amounts(room).items()
    )
