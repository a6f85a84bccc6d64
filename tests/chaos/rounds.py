"""One round: clients work, bursts of faults come and go, and then everything must settle."""

import re
import signal
import threading
import time
import traceback
from contextlib import ExitStack, suppress
from functools import partial

from callboard.common.clock import utcnow
from callboard.common.errors import CallboardError
from tests.chaos import history as saw
from tests.chaos import remains, webhook_rules
from tests.chaos.clients import FOR_ANYONE, FOR_GRADERS, IN_IMAGE, Clients, GaveUp
from tests.chaos.cluster import GRADERS, PATIENCE
from tests.chaos.hearsay import Hearsay
from tests.support.podman import IMAGE
from tests.support.waiting import wait_until

_BETWEEN_ROLLOUTS_SECONDS = 5
_SECONDS_TO_READ_A_RUN = 0.5


class Round:
    def __init__(self, cluster, history):
        self._cluster = cluster
        self._history = history
        self._clients = Clients(cluster, cluster.urls, history)
        self._hearsay = Hearsay(cluster, history)
        self._winding_down = threading.Event()

    def play(self, bursts, announce):
        clients = self._clients
        self._await("every worker to join", self._all_workers_are_alive)
        self._complete("the first deploy", self._set_up, clients.roll_out)
        self._in_background(self._keep_listening)
        threads = [self._in_background(self._repeat, *habit) for habit in self._habits()]
        try:
            self._await_progress()
            for burst in bursts:
                if self._history.of(saw.Stalled):
                    break
                announce(burst)
                threads += self._suffer(burst)
                self._await_progress()
            self._winding_down.set()
            self._cluster.enlarge_disks()
            self._await("every client to have its answer", lambda: not _any_alive(threads))
            self._settle()
        finally:
            clients.stopped.set()
            self._history.extend(remains.crashes(self._cluster))

    def _set_up(self):
        self._clients.set_up()
        self._clients.add_webhook(self._cluster.webhook_url)
        if self._cluster.podmans:
            self._clients.add_assignment(IN_IMAGE, image=IMAGE)

    def _keep_listening(self):
        while True:
            self._clients.pause(1)
            self._hearsay.catch_up(self._clients.webhook_secret)

    def _habits(self):
        """What each client does again and again, and how long it rests in between."""
        clients = self._clients
        submitters = [clients.submit_class, clients.submit_by_celery, *[clients.submit_work] * 2]
        submitters += [partial(clients.submit_class, name) for name in (FOR_GRADERS, FOR_ANYONE)]
        if self._cluster.podmans:
            submitters.append(partial(clients.submit_work, IN_IMAGE))
        return [
            *((lambda submit=submit: clients.follow(submit()), 0) for submit in submitters),
            *[(clients.predict, 0.1)] * 3,
            (clients.roll_out, _BETWEEN_ROLLOUTS_SECONDS),
            (clients.monitor, 1),
            (self._read_workers, 5),
        ]

    def _read_workers(self):
        self._clients.read_workers(with_podman=self._cluster.podmans)

    def _repeat(self, act, rest):
        while not self._winding_down.wait(rest):
            act()

    def _suffer(self, burst):
        """Gives the threads of its errands, which may outlast it."""
        self._cluster.survey()
        since, errands = utcnow(), []
        with ExitStack() as in_force:
            for fault in burst.faults:
                in_force.enter_context(fault.in_force(self._cluster))
                errands.append(self._in_background(fault.run_errand, self._clients, self._cluster))
            time.sleep(burst.seconds)
        self._history.extend(
            saw.Injected(it.kind, "+".join(it.target), since, utcnow()) for it in burst.faults
        )
        return errands

    def _await_progress(self):
        """So that each burst meets a fleet at work, however slow the machine is."""
        start = len(self._history)

        def came(is_wanted):
            return lambda: any(map(is_wanted, self._history[start:]))

        self._await("a prediction", came(lambda event: isinstance(event, saw.Predicted)))
        self._await("a run to end", came(_is_complete_run))

    def _settle(self):
        clients = self._clients
        self._await("every worker to be back", self._all_workers_are_alive)
        self._complete("a last deploy", clients.roll_out, clients.predict)
        # These two take the longer, the longer the round was.
        patience = PATIENCE + _SECONDS_TO_READ_A_RUN * len(self._history.of(saw.Submitted))
        self._complete("the final scores", clients.read_final_scores, patience=patience)
        reads = clients.read_everything, self._read_workers
        self._complete("the last reads", *reads, clients.undeploy, patience=patience)
        with suppress(AssertionError):  # the checker names what is missing
            wait_until(self._has_every_event, "", PATIENCE, pause=0.5)
        with suppress(AssertionError):
            wait_until(lambda: not self._leaks(), "", PATIENCE / 2, pause=0.2)
            return
        self._history.extend(map(saw.Leaked, self._leaks()))

    def _has_every_event(self):
        self._hearsay.catch_up(self._clients.webhook_secret)
        return not any(webhook_rules.none_missed(self._history))

    def _leaks(self):
        return remains.leaks(self._cluster, self._clients.mark, self._cluster.podmans.values())

    def _all_workers_are_alive(self):
        """A grader's id is its name and a number."""
        with suppress(CallboardError):
            alive = {re.sub(r"-\d$", "", each) for each in self._cluster.live_workers()}
            return alive == {*self._cluster.workers, *GRADERS}

    def _complete(self, what, *steps, patience=PATIENCE):
        thread = self._in_background(lambda: [step() for step in steps])
        self._await(what, lambda: not thread.is_alive(), patience)

    def _await(self, what, has_come, patience=PATIENCE):
        has_failed = self._history.of(saw.Stalled)
        deadline = time.monotonic() + (patience / 10 if has_failed else patience)
        while not has_come():
            self._restart_the_fallen()
            if time.monotonic() > deadline:
                self._history.append(saw.Stalled(what))
                return
            time.sleep(0.1)

    def _restart_the_fallen(self):
        for name, child in self._cluster.children.items():
            if child.pid is None:
                if not self._gave_up_joining(name) and not self._was_starved(name):
                    how = f"it exited by itself, with status {child.exit_status}"
                    self._history.append(saw.Crashed(name, how))
                child.start()

    def _was_starved(self, name):
        was_killed = self._cluster.children[name].exit_status == -signal.SIGKILL
        return was_killed and remains.was_starved(self._cluster, name)

    def _gave_up_joining(self, name):
        """A worker that starts during a long outage says so and exits, as it should."""
        last_words = self._cluster.log(name).rstrip().rpartition("\n")[2]
        return name in self._cluster.workers and re.search("can't (be )?reach", last_words)

    def _in_background(self, work, *arguments):
        def run():
            try:
                work(*arguments)
            except GaveUp:
                pass
            except Exception:
                self._history.append(saw.Crashed("a client", traceback.format_exc()))

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread


def _any_alive(threads):
    return any(thread.is_alive() for thread in threads)


def _is_complete_run(event):
    return isinstance(event, saw.RunRead) and event.state == "complete"
