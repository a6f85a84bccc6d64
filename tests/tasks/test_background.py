import threading
from collections import defaultdict

import pytest
from pymongo.errors import NotPrimaryError

from tasks import background, control, names
from tasks.app import make_app
from tasks.background import Background
from tests.support.waiting import wait_until


class Held:
    """Work that lasts until the test lets its key go."""

    def __init__(self):
        self.started = []
        self._gates = defaultdict(threading.Event)

    def __call__(self, key):
        gate = self._gates[key]
        self.started.append(key)
        gate.wait(60)

    def let_go(self, *keys):
        for key in keys:
            self._gates[key].set()

    def await_starts(self, count):
        wait_until(lambda: len(self.started) >= count, f"{count} starts")


@pytest.fixture
def held():
    return Held()


def threads_of(name):
    return [thread for thread in threading.enumerate() if thread.name == name]


def await_idle(name):
    wait_until(lambda: not threads_of(name), f"the threads of {name} to end")


def test_a_key_runs_once_at_a_time_and_can_be_asked_for_again_afterwards(held):
    work = Background("once", held, threads=4)
    work.ask("a")
    held.await_starts(1)

    work.ask("a")
    held.let_go("a")
    await_idle("once")
    assert held.started == ["a"]

    work.ask("a")
    await_idle("once")
    assert held.started == ["a", "a"]


def test_keys_beyond_the_threads_wait_their_turn_and_too_many_are_dropped(held, monkeypatch):
    monkeypatch.setattr(background.limits, "BACKGROUND_WAITING", 2)
    work = Background("bounded", held, threads=2)
    for count, key in enumerate("ab", 1):
        work.ask(key)
        held.await_starts(count)

    for key in "ccde":
        work.ask(key)
    assert len(threads_of("bounded")) == 2

    held.let_go(*"acde")
    held.await_starts(4)
    held.let_go("b")
    await_idle("bounded")
    assert held.started == [*"abcd"]


@pytest.mark.parametrize(
    ("error", "event"),
    [(NotPrimaryError("not primary"), "server.unreachable"), (KeyError(), "background.crashed")],
)
def test_an_outage_or_a_crash_is_logged_and_frees_its_key_and_thread(error, event, caplog):
    def fail(_):
        raise error

    work = Background("failing", fail)
    for _ in range(2):
        work.ask("a")
        await_idle("failing")

    assert caplog.messages == [event, event]


def test_a_thread_that_cannot_start_costs_only_that_request(held, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    work = Background("starved", held)
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        with pytest.raises(RuntimeError):
            work.ask("a")

    held.let_go("a")
    work.ask("a")
    await_idle("starved")
    assert held.started == ["a"]


def test_repeated_work_goes_on_after_a_crash(caplog):
    runs = []

    def crash_once(key):
        runs.append(key)
        if len(runs) == 1:
            raise KeyError
        if len(runs) == 3:
            threading.Event().wait()

    Background("repeated", crash_once).repeat("a", pause=0)

    wait_until(lambda: runs == ["a"] * 3, "the third run")
    [crash] = caplog.records
    assert (crash.message, crash.work, crash.key) == ("background.crashed", "repeated", "a")


@pytest.fixture
def tasks(store, dispatcher):
    app = make_app("memory://")
    control.register_tasks(app, store, dispatcher)
    return app.tasks


def test_slow_receivers_hold_up_no_other(tasks, held, monkeypatch):
    monkeypatch.setattr(control.sending, "send_due", lambda store, hook_id, clock: held(hook_id))
    hooks = [f"hook {number}" for number in range(50)]

    for hook_id in hooks:
        tasks[names.SEND_DELIVERIES](hook_id)

    held.await_starts(len(hooks))
    held.let_go(*hooks)
    await_idle(names.SEND_DELIVERIES)
    assert sorted(held.started) == sorted(hooks)


def test_a_download_holds_no_thread_that_sweeps_need(tasks, held, monkeypatch):
    monkeypatch.setattr(control.transfers, "receive", lambda store, key, clock: held(key) or [])

    tasks[names.RECEIVE_MODEL]("version")

    held.await_starts(1)
    assert threads_of(names.RECEIVE_MODEL), "the task has returned, and the download goes on"
    held.let_go("version")
    await_idle(names.RECEIVE_MODEL)
