"""One call to a server on behalf of many threads."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

Q = TypeVar("Q")
A = TypeVar("A")


class _Batch(Generic[Q, A]):
    def __init__(self) -> None:
        self.questions: list[Q] = []
        self.answers: Future[Sequence[A]] = Future()


class Batcher(Generic[Q, A]):
    """Questions that come while a call is under way go together in the next one.

    Nobody waits for company. A call begins after all its questions were asked, so each answer is
    as fresh as a call of its own would have given. If a call fails, all who asked get its error.
    One that stalls holds up the next for only `patience` seconds.
    """

    def __init__(
        self, answer_all: Callable[[list[Q]], Sequence[A]], most: int = 500, patience: float = 0.2
    ) -> None:
        self._answer_all = answer_all
        self._most = most
        self._patience = patience
        self._open: _Batch[Q, A] | None = None
        self._joining = threading.Lock()
        self._calling = threading.Lock()

    def __call__(self, question: Q) -> A:
        with self._joining:
            if self._open is None or len(self._open.questions) == self._most:
                self._open = _Batch()
            batch, place = self._open, len(self._open.questions)
            batch.questions.append(question)
        if place == 0:
            self._call_for(batch)
        return batch.answers.result()[place]

    def _call_for(self, batch: _Batch[Q, A]) -> None:
        has_turn = self._calling.acquire(timeout=self._patience)
        with self._joining:
            if self._open is batch:
                self._open = None
        try:
            batch.answers.set_result(self._answer_all(batch.questions))
        except BaseException as error:  # or the others would wait for ever
            batch.answers.set_exception(error)
        finally:
            if has_turn:
                self._calling.release()
