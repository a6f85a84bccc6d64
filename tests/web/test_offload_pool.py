"""Which process an offloaded call gets, with stand-ins for the processes."""

import pickle
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

from web import offload
from web.offload import Call, Pool


def test_a_call_takes_a_process_that_comes_free_before_the_one_that_it_started(monkeypatch):
    working, starting = queue.Queue(), queue.Queue()

    class Process:
        """Each exchange lasts until the test sets its event."""

        is_alive = True

        def exchange(self, request):
            is_call = pickle.loads(request).rule is print
            (working if is_call else starting).put(over := threading.Event())
            over.wait(10)
            return self, None

    monkeypatch.setattr(offload, "_Process", Process)
    pool, call = Pool(), Call(print, (), {})
    with ThreadPoolExecutor(2) as threads:
        first = threads.submit(pool.run, call)
        starting.get(timeout=10).set()
        first_call = working.get(timeout=10)
        second = threads.submit(pool.run, call)
        slow_start = starting.get(timeout=10)
        first_call.set()
        working.get(timeout=10).set()

        assert second.result() is first.result()
    slow_start.set()
