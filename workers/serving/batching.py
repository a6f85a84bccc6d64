"""Answering a batch of requests so that one bad input fails alone."""

import json
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from callboard.common import limits
from callboard.common.errors import Invalid, PredictionFailed, TooLarge
from callboard.protocol import prediction_wire as wire
from callboard.protocol.prediction_wire import Answer, Form, Request
from workers.serving.runtime import Result, Runtime, explain, print_traceback
from workers.serving.slices import Slices, is_large


class _Accepted(NamedTuple):
    input: Any
    encode: Callable[[Any], bytes]


class LargeRequest:
    """One that is accepted, and is answered once all its slices have run."""

    def __init__(self, request: Request, accepted: _Accepted) -> None:
        self.request = request
        self.slices = Slices(accepted.input)
        self.seconds_run = 0.0
        self._accepted = accepted
        self._deadline = time.monotonic() + request.timeout

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def advance(self, runtime: Runtime) -> Answer | None:
        started = time.perf_counter()
        try:
            self.slices.run_next(runtime)
            if self.slices:
                return None
            return _success(self.request, self._accepted, self.slices.result())
        except Exception as error:
            return _refusal(self.request, error)
        finally:
            self.seconds_run += time.perf_counter() - started


def answer(runtime: Runtime, requests: Sequence[Request]) -> list[Answer | LargeRequest]:
    if runtime.batches and len(requests) > 1:
        return _together(runtime, requests)
    return [_alone(runtime, request) for request in requests]


def _alone(runtime: Runtime, request: Request) -> Answer | LargeRequest:
    try:
        if request.form is Form.DESCRIBE:
            return Answer(
                request.id,
                wire.OK,
                wire.dumps(runtime.signature().describe()),
            )
        accepted = _accept(runtime, request)
        if is_large(accepted.input):
            return LargeRequest(request, accepted)
        (result,) = runtime.run([accepted.input])
    except Exception as error:
        return _refusal(request, error)
    return _success(request, accepted, result)


def _together(runtime: Runtime, requests: Sequence[Request]) -> list[Answer | LargeRequest]:
    answers, batch = [], []
    for request in requests:
        try:
            if request.form is Form.DESCRIBE:
                answers.append(_alone(runtime, request))
            elif is_large((accepted := _accept(runtime, request)).input):
                answers.append(LargeRequest(request, accepted))
            else:
                batch.append((request, accepted))
        except Exception as error:
            answers.append(_refusal(request, error))
    try:
        results = runtime.run([accepted.input for _, accepted in batch]) if batch else []
    except Exception as error:  # each input is read afresh: the model may have changed it
        print_traceback(error)
        return answers + [_alone(runtime, request) for request, _ in batch]
    return answers + [_success(*item, result) for item, result in zip(batch, results, strict=True)]


def _accept(runtime: Runtime, request: Request) -> _Accepted:
    if request.form is Form.JSON:
        return _Accepted(runtime.from_json(json.loads(request.body)), wire.dumps)
    head, blob = wire.split(request.body)
    signature = runtime.signature_for([tensor["name"] for tensor in head["inputs"]])
    from workers.serving import tensors  # a Python model's replica does without numpy

    return _Accepted(
        runtime.from_tensors(tensors.decode(head, blob, signature)),
        lambda output: tensors.encode(head, runtime.to_tensors(output), signature),
    )


def _success(request: Request, accepted: _Accepted, result: Result) -> Answer:
    try:
        body = accepted.encode(result.output)
    except Exception as error:
        return _refusal(request, PredictionFailed(f"the model's output can't be sent: {error}"))
    if len(body) > limits.PREDICT_OUTPUT_BYTES:
        limit = limits.spell_bytes(limits.PREDICT_OUTPUT_BYTES)
        return _refusal(request, TooLarge(f"the model's output is over the limit of {limit}"))
    return Answer(request.id, wire.OK, body, result.tokens, result.truncated)


def _refusal(request: Request, error: Exception) -> Answer:
    code = error.code if isinstance(error, Invalid | TooLarge) else PredictionFailed.code
    if code == PredictionFailed.code:
        print_traceback(error)
    return Answer(request.id, code, explain(error).encode())
