import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from callboard.common.batches import Batcher
from tests.support.waiting import wait_until


class Doubler:
    """A server whose call about 0 lasts until it is let go. It refuses a call about 13."""

    def __init__(self):
        self.calls = []
        self.may_answer = threading.Event()

    def __call__(self, numbers):
        self.calls.append(list(numbers))
        assert 0 not in numbers or self.may_answer.wait(30)
        if 13 in numbers:
            raise ConnectionError
        return [2 * number for number in numbers]


def ask_during_a_call(numbers, **options):
    server = Doubler()
    batcher = Batcher(server, patience=30, **options)
    with ThreadPoolExecutor(len(numbers) + 1) as pool:
        pool.submit(batcher, 0)
        wait_until(lambda: server.calls, "the first call")
        answers = []
        for number in numbers:
            answers.append(pool.submit(batcher, number))
            wait_until(lambda n=number: batcher._open and n in batcher._open.questions, "its turn")
        server.may_answer.set()
    return server.calls, answers, batcher


def test_questions_asked_during_a_call_share_the_next_and_each_gets_its_own_answer():
    calls, answers, _ = ask_during_a_call([1, 2, 3])

    assert calls == [[0], [1, 2, 3]]
    assert [answer.result() for answer in answers] == [2, 4, 6]


def test_no_call_takes_more_than_its_limit():
    calls, answers, _ = ask_during_a_call([1, 2, 3, 4, 5], most=2)

    assert sorted(calls) == [[0], [1, 2], [3, 4], [5]]
    assert [answer.result() for answer in answers] == [2, 4, 6, 8, 10]


def test_a_failed_call_fails_all_who_shared_it_and_nobody_after():
    _, answers, batcher = ask_during_a_call([1, 13])

    for answer in answers:
        with pytest.raises(ConnectionError):
            answer.result()
    assert batcher(4) == 8


def test_a_stalled_call_does_not_stall_those_after_it():
    server = Doubler()
    batcher = Batcher(server)
    with ThreadPoolExecutor(1) as pool:
        stalled = pool.submit(batcher, 0)
        wait_until(lambda: server.calls, "the first call")

        assert (batcher(1), stalled.done()) == (2, False)
        server.may_answer.set()
