"""Handing programs in to a real fleet, one at a time."""

from tests.support import students
from tests.support.classes import write_tree
from tests.support.waiting import wait_until

PATIENCE = 60  # seconds, on however busy a machine


class Homework:
    def __init__(self, fleet, name, **settings):
        self._fleet, self._name = fleet, name
        self._folder = fleet.folder / name
        source = write_tree(self._folder / "autograder", students.autograder(**settings))
        fleet.client.submissions.put_autograder("cs1", name, source)

    def hand_in(self, student, program):
        """Gives its job's id."""
        work = write_tree(self._folder / student, {"answer.sh": program})
        return self._fleet.client.submissions.submit("cs1", self._name, student, work)["id"]

    def when(self, job_id, has_come, what):
        job = {}

        def read():
            job.update(self._fleet.client.jobs.get(job_id))
            return has_come(job)

        try:
            wait_until(read, what, PATIENCE)
        except AssertionError as error:
            error.add_note(f"The job is {job}")
            raise
        return job

    def finished(self, job_id):
        return self.when(job_id, lambda job: job["result"], "its result")

    def outcome(self, job_id):
        result = self.finished(job_id)["result"]
        return result["status"], result["score"]


def benchings(fleet, worker_id):
    return [it["why"] for it in fleet.client.workers.get(worker_id)["history"] if is_benching(it)]


def is_benching(line):
    """A cooldown or a failed self-check. Most tests give workers a Docker that is not there."""
    return line["event"] in ("cooled", "check_failed") and not line["why"].startswith("docker:")
