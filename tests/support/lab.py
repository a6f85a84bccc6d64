"""An autograded class on make-believe workers, some of them broken."""

import io

from callboard.access import courses
from callboard.access.viewers import OPERATOR
from callboard.courses import course_files
from callboard.formats.gradebooks.rosters import Student
from callboard.formats.submissions.classes import blank_submission
from callboard.grading import autograders, grades, solutions, submitting
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Status
from callboard.status.overview import overview
from tests.support.classes import SHELL_AUTOGRADER, zipped
from tests.support.grading import Board

_BUNDLE = zipped(SHELL_AUTOGRADER)  # a zip holds the time, so a later one is another version
SEGFAULT = Report(
    Status.GRADER_ERROR,
    detail="no score in results.json: it was not written as a plain file (exited with code 139)",
    stages=[{"ending": "exited", "success": False, "exit_code": 139}],
    stdout="running test_secret",
)


def scoring(points, **fields):
    return Report(Status.GRADED, True, grade={"score": points, "possible": 10}, **fields)


def healthy(earned):
    return earned if isinstance(earned, Report) else scoring(earned)


def without_compiler(_):
    return scoring(0, stderr="cc: not found")


def without_package(earned):
    return scoring(min(earned, 3))


class Lab(Board):
    """Workers are named with how they grade: `lab.staff(a=healthy, b=without_compiler)`."""

    def __init__(self, store, clock):
        super().__init__(store, clock)
        self.hosts, self.earned, self.proofs = {}, {"solution": 10}, []
        courses.create(store, "cs1", now=clock())
        self.put_autograder()

    def put_autograder(self, files=None, **overrides):
        bundle = io.BytesIO(zipped(files) if files else _BUNDLE)
        autograders.put(self.store, "cs1", "hw", bundle, overrides, now=self.clock())

    def put_solution(self):
        uploads = {"answer.sh": io.BytesIO(b"echo 10")}
        solutions.put(self.store, "cs1", "hw", uploads, now=self.clock())

    def staff(self, **hosts):
        for name in hosts:
            self.join(name, abilities=["bubblewrap", "files"])
        self.hosts |= hosts

    def hand_in(self, *earned):
        """Gives the ids of the students' jobs."""
        file = course_files.put(self.store, "cs1", [b"zip"], 3, now=self.clock())
        new = {f"s{len(self.earned) + n:04}": each for n, each in enumerate(earned)}
        self.earned |= new
        work = [blank_submission([Student(name)]) | {"file": file} for name in new]
        now = self.clock.advance(0.001)
        run = self._sent(submitting.submit_class(self.store, "cs1", "hw", work, None, now=now))
        return [job["_id"] for job in self.store.jobs.find({"run": run}, sort=[("_id", 1)])]

    def report(self, job):
        worker, student = job["lease"]["worker"], job["submission"]["students"][0]["id"]
        self.proofs += [] if job["run"] else [worker]
        self.finish(job, self.hosts[worker](self.earned[student]))

    def grade(self, *names):
        """These workers, or all, take a job each until none is given one."""
        while claimed := list(filter(None, map(self.claim, names or self.hosts))):
            for job in claimed:
                self.report(job)

    def settle(self, seconds=0):
        self.wait(seconds, beating=list(self.hosts))
        for _ in range(3):
            self.grade()
            self.sweep()

    def scores(self):
        return [line["score"] for line in grades.current(self.store, "cs1", "hw")]

    def tried_on(self, job_id):
        return [attempt["worker"] for attempt in self.job(job_id)["attempts"]]

    def attention(self, viewer=OPERATOR):
        found = overview(self.store, viewer, now=self.clock())["attention"]
        return [each.text for each in found if not each.text.startswith("No sweep")]
