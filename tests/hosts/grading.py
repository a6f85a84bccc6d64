"""Jobs for the guest's workers, and a way to hold one until a test lets it go."""

import contextlib
import select

from callboard.client import Conflict
from callboard.common.ids import random_id
from tests.hosts.guest import PATIENCE, SERVER, wait_for

COURSE = "cs101"
IMAGE = "localhost/busybox"


def stage(image, script, **fields):
    """Off the network unless it asks, since that is half of what a container costs the guest."""
    usual = {"entrypoint": ["sh", "-c", script], "timeout": PATIENCE, "networking": False}
    return {"image": image, **usual, **fields}


class Jobs(contextlib.ExitStack):
    def __init__(self, client, labels):
        super().__init__()
        self._client, self._labels = client, labels

    def start(self, *stages):
        """The id of a run with one job."""
        name = random_id()
        config = {"student_pipeline": list(stages), "labels": self._labels}
        self._client.assignments.put(COURSE, name, config)
        run_id = self._client.runs.submit(COURSE, name, [{}])["id"]
        self.callback(self._cancel, run_id)
        return run_id

    def finish(self, run_id, gate=None):
        """Its job's result, with its attempts and what it printed. The gate stands open."""

        def ended():
            if gate:
                gate.let_through()
            return [job for job in self._client.jobs.list(run_id) if job["result"]]

        (job,) = wait_for(ended, "the job to end")
        return job["result"] | {"attempts": job["attempts"]} | self._client.jobs.log(job["id"])

    def first_attempt(self, run_id):
        """Once it has ended. On a very busy machine Docker may time out, which is passed over."""

        def ended():
            (job,) = self._client.jobs.list(run_id)
            return [
                it for it in job["attempts"] if it["status"] and "timed out" not in it["detail"]
            ]

        return wait_for(ended, "an attempt to end")[0]

    def run(self, *stages):
        return self.finish(self.start(*stages))

    def _cancel(self, run_id):
        with contextlib.suppress(Conflict):
            self._client.runs.cancel(run_id)


class Gate:
    """A stage that runs `command` waits there until the test answers it."""

    def __init__(self, listener):
        self._listener = listener
        listener.settimeout(PATIENCE)
        self.url = f"http://{SERVER}:{listener.getsockname()[1]}"
        self.command = f"busybox wget -q -O - {self.url}"

    def let_through(self):
        """Any stage that waits now."""
        while select.select([self._listener], [], [], 0)[0]:
            with self.holding():
                pass

    @contextlib.contextmanager
    def holding(self):
        """Waits for a stage to arrive, and lets it go on leaving."""
        connection, _ = self._listener.accept()
        with connection:
            connection.settimeout(PATIENCE)
            with connection.makefile("rb") as request:
                while request.readline().strip():
                    pass
            yield
            with contextlib.suppress(ConnectionError):  # the stage was stopped meanwhile
                connection.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 6\r\n\r\nlet go")
