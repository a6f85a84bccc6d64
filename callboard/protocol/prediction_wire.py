"""The prediction path's Redis keys and messages. Replicas import this, so it stays light.

    predict.MODEL.any            list    requests for whichever version serves
    predict.MODEL.vN             list    requests that name version N
    predict.MODEL.held           hash    for each replica, a note of the requests that it took
    predict.MODEL.alive.REPLICA  string  renewed by the replica's agent; its note counts till then
    predict.MODEL.wake.REPLICA   list    requests for this replica; an empty one ends its wait
    predict.MODEL.gone.REQUEST   string  nobody waits for this request any more
    predict.MODEL.counts         hash    running totals, see `stats`
    predict.MODEL.recent[.vN]    list    the latest latencies, see `stats`
    answers.SENDER               list    replies to one web process

Every key expires. A request's id begins with its sender's, which tells where to answer.
"""

import json
import math
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, NotRequired, Self, TypedDict

import orjson

SENDER_LENGTH = 16
ID_LENGTH = 24
REPLY_SECONDS = 60

# An answer's outcome is one of these, or the code of an error.
OK = "ok"
LOST = "lost"  # the replica died while it ran this request
RETURNED = "returned"  # the replica died before it began this request

Command = tuple[str | bytes | int | float, ...]

_REQUEST_HEAD = struct.Struct(f"<{ID_LENGTH}sB?f")


def queue_key(model_id: str, version: int | None = None) -> str:
    return f"predict.{model_id}.any" if version is None else f"predict.{model_id}.v{version}"


def held_key(model_id: str) -> str:
    return f"predict.{model_id}.held"


def alive_key(model_id: str, replica_id: str) -> str:
    return f"predict.{model_id}.alive.{replica_id}"


def own_queue_key(model_id: str, replica_id: str) -> str:
    return f"predict.{model_id}.wake.{replica_id}"


def given_up_key(model_id: str, request_id: str) -> str:
    return f"predict.{model_id}.gone.{request_id}"


def answers_key(sender: str) -> str:
    return f"answers.{sender}"


class Form(IntEnum):
    JSON = 0  # the model's JSON input, answered with its JSON output
    TENSORS = 1  # named tensors, described in JSON and joined to their bytes
    DESCRIBE = 2  # asks for the names, types and shapes of those tensors


class Tensor(TypedDict):
    """How the form `TENSORS` describes one. It has either `data` or `size`."""

    name: str
    datatype: str  # as the Open Inference Protocol spells it
    shape: Sequence[int]
    data: NotRequired[object]  # its elements, flat or nested
    size: NotRequired[int]  # of its bytes, which follow the JSON in the order of the tensors


class TensorsHead(TypedDict):
    """The JSON of a request in the form `TENSORS`. The answer's is a list of `Tensor`."""

    inputs: list[Tensor]
    outputs: dict[str, bool]  # whether each is wanted as bytes; none named: all
    binary: bool  # the same for all, if none is named


class Request(NamedTuple):
    id: str
    form: Form
    alone: bool  # it was running when a replica died, so it must not share a batch again
    timeout: float
    body: bytes

    def encode(self) -> bytes:
        return _REQUEST_HEAD.pack(self.id.encode(), self.form, self.alone, self.timeout) + self.body

    @classmethod
    def decode(cls, data: bytes) -> Self | None:
        """`None` for what no sender wrote."""
        try:
            id, form, alone, timeout = _REQUEST_HEAD.unpack_from(data)
            return cls(id.decode("ascii"), Form(form), alone, timeout, data[_REQUEST_HEAD.size :])
        except (struct.error, ValueError):
            return None


class Answer(NamedTuple):
    id: str
    outcome: str
    body: bytes = b""  # the output, or the error's message
    tokens: int = 0
    # From a text model, the places of the texts that it cut. The last release's never says.
    truncated: list[int] | None = None


class Source(NamedTuple):
    """Who answered, and the model's time for each request of that batch."""

    worker: str
    version: int
    seconds: float = 0.0
    replica: str = ""  # its id, which the last release's replicas do not give


def reply_commands(source: Source, answers: Iterable[Answer]) -> list[Command]:
    """One reply for each web process, however many of its requests the batch held."""
    by_sender = defaultdict(list)
    for answer in answers:
        by_sender[answer.id[:SENDER_LENGTH]].append(answer)
    commands: list[Command] = []
    for sender, own in by_sender.items():
        head = [*source, [(a.id, a.outcome, len(a.body), a.tokens, a.truncated) for a in own]]
        key = answers_key(sender)
        commands.append(("RPUSH", key, join(head, b"".join(a.body for a in own))))
        commands.append(("EXPIRE", key, REPLY_SECONDS))
    return commands


def read_reply(data: bytes) -> list[tuple[Source, Answer]]:
    """Raises `ValueError` for what no replica wrote."""
    try:
        return list(_answers(data))
    except (TypeError, OverflowError, RecursionError) as error:
        raise ValueError(error) from None


def _answers(data: bytes) -> Iterator[tuple[Source, Answer]]:
    (worker, version, seconds, *replica, heads), bodies = split(data)
    source, start = Source(str(worker), int(version), float(seconds), *map(str, replica[:1])), 0
    if not 0 <= source.seconds < math.inf:  # it would stay in the model's running average
        raise ValueError("its time is no duration")
    for id, outcome, length, tokens, *later in heads:
        truncated = list(map(int, later[0])) if later and later[0] is not None else None
        body = bodies[start : start + length]
        yield source, Answer(str(id), str(outcome), body, int(tokens), truncated)
        start += length


def note(running: Iterable[Request], waiting: Iterable[Request]) -> str:
    return " ".join(r.id for r in running) + "|" + " ".join(r.id for r in waiting)


def read_note(data: bytes) -> tuple[list[str], list[str]]:
    """The ids of the requests that were running, and of those that were to follow."""
    running, _, waiting = data.decode("ascii", "replace").partition("|")
    return running.split(), waiting.split()


def join(head: Any, blob: bytes) -> bytes:
    return dumps(head) + b"\n" + blob


def split(data: bytes) -> tuple[Any, bytes]:
    head, _, blob = data.partition(b"\n")
    return json.loads(head), blob


def dumps(value: Any) -> bytes:
    """JSON on one line. Arrays become lists, and NaN and infinity `null`."""
    try:
        return orjson.dumps(
            value, _as_list, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
        )
    except TypeError:  # orjson takes no lone surrogate, and no integer over 64 bits
        return json.dumps(value, default=_as_list, allow_nan=False).encode()


def _as_list(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a value of the type {type(value).__name__} is not JSON")
