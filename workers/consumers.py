"""The agent's two consumers: one for tickets, and one for the worker's private queue."""

from callboard.processes.supervisor import Child, python_module
from callboard.settings import environment_without_secrets, variable
from tasks.names import pool_queue, private_queue

# A load holds a thread until its replica is ready, and a nudge must not wait behind loads.
_PRIVATE_THREADS = 32


class Consumers:
    def __init__(self, worker_id: str, slots: int, pool: str, broker_url: str) -> None:
        self._broker_url = broker_url
        self._slots = slots
        self._pool = pool
        self._taking_tickets = False
        self._private = self._consumer("private", private_queue(worker_id), _PRIVATE_THREADS)
        self._grading = self._consumer("grading", pool_queue(pool), slots)
        self._private.start()

    def move_to(self, pool: str) -> None:
        """A runner has broken or been mended, so other tickets are this worker's now."""
        if pool != self._pool:
            self.take_tickets(False)
            self._pool = pool
            self._grading = self._consumer("grading", pool_queue(pool), self._slots)

    def take_tickets(self, wanted: bool) -> None:
        """A worker that may not be given work leaves its pool's tickets to the others."""
        wanted = wanted and self._slots > 0
        if wanted and not self._taking_tickets:
            self._grading.start()
        elif not wanted:
            self._grading.kill()
        self._taking_tickets = wanted

    def tend(self) -> None:
        self._private.tend()
        self._grading.tend()

    def close(self) -> None:
        """They hold nothing that matters, so there is nothing to wait for."""
        self._private.kill()
        self._grading.kill()

    def _consumer(self, name: str, queue: str, threads: int) -> Child:
        env = environment_without_secrets() | {variable("broker_url"): self._broker_url}
        env.pop(variable("ca_file"), None)  # it may be relative; the URL has its whole path
        return Child(f"{name}-consumer", python_module("workers.consumer", queue, threads), env=env)
