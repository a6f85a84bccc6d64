"""A term's work in two courses, written through the last release's API. Workers run nothing."""

import io
import random
import subprocess
from datetime import UTC, datetime, timedelta
from itertools import count

from tests.compatibility.release import environment
from tests.support.classes import reported_test, zipped

# No worker falls silent, and one host error ends a job.
SETTINGS = {"CALLBOARD_HEARTBEAT_INTERVAL": "3600", "CALLBOARD_MAX_ATTEMPTS": "1"}
PAST, FUTURE = "2020-03-01T23:59:00-06:00", "2999-03-01T23:59:00-06:00"
ODD_IDS = ["ada", "Ada", "ADA", "zoë", "Zoe\u0308", "007", "=1+1", "o'neil, jr/2"]

_STATED = "max_score = 10"
_ENDINGS = {"graded": 80, "timed_out": 6, "out_of_memory": 3, "grader_error": 8, "host_error": 3}
_PRUNE = """
from datetime import timedelta
from callboard.clock import utcnow
from callboard.grading import retention
from callboard.settings import Settings
from callboard.store import Store

store, later = Store.connect(Settings.from_env()), utcnow() + timedelta(days=2)
retention.sweep_logs(store, now=later)
retention.sweep_files(store, now=later)
"""


class Workers:
    """One at a time, since a host error puts a worker to rest."""

    def __init__(self, cluster, chance):
        self.cluster, self._chance, self._numbers = cluster, chance, count()
        self._join()

    def _join(self):
        self._route = f"/workers/w{next(self._numbers)}"
        offer = {"hostname": "h", "slots": 2, "abilities": ["bubblewrap", "files"]}
        self._welcome = self._tell("register", offer | {"labels": {"runs": "nothing"}})

    def _tell(self, what, body):
        return self.cluster.call("POST", f"{self._route}/{what}", body)

    def claim(self):
        return self._tell("claim", self._welcome)["job"]

    def finish(self, job, status=None, score=None, possible=10):
        status = status or self._chance.choices(list(_ENDINGS), _ENDINGS.values())[0]
        score = self._chance.choice([0, 2.5, 7, 7, 9.75, 10]) if score is None else score
        tests = [reported_test(it, it) for it in ("visible", "hidden", "after_due_date")]
        report = {"lease": job["lease"], "status": status, "stdout": f"it scored {score}"}
        report |= {"success": status == "graded", "detail": "it broke" * (status != "graded")}
        report["grade"] = {"score": score, "possible": possible, "tests": tests}
        self.cluster.call("POST", f"/jobs/{job['id']}/report", report)
        if status == "host_error":
            self._tell("sign-off", self._welcome)
            self._join()

    def finish_all(self, *ending, **grade):
        while job := self.claim():
            self.finish(job, *ending, **grade)


class Assignment:
    def __init__(self, term, course, name):
        self._api, self._chance, self._course = term.api, term.chance, course
        self.workers, self.students = term.workers, term.students[course]
        self.route = f"/courses/{course}/assignments/{name}"
        self._named = {"course": course, "assignment": name}
        self._edits = count()

    def put(self, *settings, **flags):
        lines = [f"# edit {next(self._edits)}", *settings, 'labels = {runs = "nothing"}']
        toml = "\n".join([*lines, "[[stages]]", 'run = "true"', "[results]", 'format="gradescope"'])
        bundle = io.BytesIO(zipped({"callboard.toml": toml}))
        self._api.send_file("PUT", f"{self.route}/autograder", bundle, flags)

    def make_pipeline(self):
        stages = [{"image": "host", "entrypoint": ["true"]}]
        self._api.call("PUT", self.route, {"student_pipeline": stages})
        self._api.call("POST", f"{self.route}/runs", {"students_env": [{"NETID": "ada"}]})

    def some(self, share):
        return self._chance.sample(self.students, round(len(self.students) * share))

    def upload(self, student):
        query = {"student": student, "name": f"Dr {student}", "filename": "main.sh"}
        work = io.BytesIO(self._chance.randbytes(8))
        return self._api.send_file("POST", f"{self.route}/submissions", work, query)

    def uploads(self, *shares):
        for share in shares:
            for student in self.some(share):
                self.upload(student)
        self.workers.finish_all()

    def store(self, content):
        return self._api.send_file("POST", f"/courses/{self._course}/files", io.BytesIO(content))

    def submit_class(self, **body):
        return self._api.call("POST", f"{self.route}/classes", body)["id"]

    def listed(self, *students, **fields):
        file = self.store(zipped({"main.sh": self._chance.randbytes(8)}))
        return {"students": [{"id": each} for each in students], "file": file, **fields}

    def regrade(self, autograder="same", **which):
        body = {**self._named, "autograder": autograder, **which}
        return self._api.call("POST", "/regrades", body)["id"]

    def override(self, student, score):
        body = {"student": student, "score": score, "reason": "on appeal"}
        self._api.call("POST", f"{self.route}/overrides", body)

    def cancel(self, kind, its_id):
        self._api.call("POST", f"/{kind}/{its_id}/cancel")


def canvas_roster(students):
    rows = [f'"Student, {n}",{1000 + n},s{n},A,' for n in range(len(students))]
    header = ["Student,ID,SIS Login ID,Section,Lab (71)", "    Points Possible,,,,10"]
    return "\n".join([*header, *rows]).encode()


def canvas_download(students):
    """Every fifth student has nothing in it, and every third is late."""
    numbers = (n for n in range(len(students)) if n % 5)
    names = (f"student{'_LATE' * (n % 3 == 0)}_{1000 + n}_{50000 + n}_main.sh" for n in numbers)
    return zipped({name: name for name in names})


def submit_download(it):
    stored = {"download": canvas_download(it.students), "roster": canvas_roster(it.students)}
    return it.submit_class(**{name: it.store(content)["id"] for name, content in stored.items()})


def download_twice(it):
    it.put(_STATED, due=PAST)
    for _ in range(2):
        submit_download(it)
        it.uploads(0.2)


def latest(it):
    it.put(_STATED, due=FUTURE)
    it.uploads(1, 0.5, 0.3)
    for student, score in [("ada", 3), ("ADA", 8.5), ("ada", 4), ("zoë", 0), ("007", 12)]:
        it.override(student, score)
    it.override("ADA", None)
    for student, status in [("ada", "graded"), ("s0", "host_error"), ("s1", "timed_out")]:
        it.upload(student)
        it.workers.finish_all(status)


def best(it):
    it.put(_STATED, due=PAST, counts="best")
    it.uploads(1, 0.6)
    it.put("max_score = 12", due=PAST, counts="best")
    it.regrade("current", students=it.some(0.5))
    it.workers.finish_all()
    it.regrade(students=["ada", "Ada"])
    it.workers.finish_all("grader_error")
    it.uploads(0.2)
    it.upload("007")
    it.workers.finish_all("graded", 12)
    it.upload("007")
    it.workers.finish_all("grader_error")


def groups(it):
    it.put(_STATED, f'due = "{PAST}"', 'counts = "best"')
    due = datetime.fromisoformat(PAST)
    times = [
        {"submitted_at": due.isoformat()},
        {"submitted_at": (due + timedelta(seconds=1)).astimezone(UTC).isoformat(), "late": True},
        {"submitted_at": (due - timedelta(days=1)).isoformat(), "late": True},
        {"submitted_at": "last Tuesday", "late": True, "notes": ["sent by mail"]},
        {"file": None},
        {"file": None, "problem": "its zip is corrupt"},
    ]
    for _ in range(2):
        everyone = it.some(1)
        pairs = [everyone[at : at + 2] for at in range(0, len(everyone), 2)]
        work = [it.listed(*pair, **times[n % len(times)]) for n, pair in enumerate(pairs)]
        it.submit_class(submissions=work)
        it.workers.finish_all()
    it.override("Ada", 6)


def cancelled(it):
    it.put(_STATED)
    it.uploads(0.5)
    run = it.submit_class(submissions=list(map(it.listed, it.students)))
    for _ in range(3):
        it.workers.finish(it.workers.claim())
    it.workers.claim()
    it.cancel("runs", run)
    it.cancel("jobs", it.upload("ada")["id"])
    it.cancel("runs", it.regrade())
    it.make_pipeline()
    it.workers.finish_all("graded")


def inflated(it):
    """It states no maximum, and one result claims to be out of far more than the others."""
    it.put()
    it.uploads(1)
    it.upload("ada")
    it.workers.finish_all("graded", 1000, 1000)


def _change_due(before, after):
    def write(it):
        it.put(_STATED, due=before)
        it.uploads(0.5)
        it.put(_STATED, due=after)
        it.uploads(0.2)

    return write


def unfinished(it):
    it.put(_STATED)
    it.uploads(1)
    it.submit_class(submissions=[it.listed("absent", file=None)])
    it.cancel("jobs", it.upload("stopped")["id"])
    it.upload("running")
    running = it.workers.claim()
    it.regrade(students=it.some(0.3))
    waiting = ["new", "absent", "stopped", "excused", *it.some(0.3)]
    it.submit_class(submissions=list(map(it.listed, waiting)))
    it.override("excused", 10)
    return running


class Term:
    """`api` and `cluster` are transports, with the operator's token and with the workers'."""

    def __init__(self, api, cluster, size):
        self.api, self.chance = api, random.Random(1)
        self.workers = Workers(cluster, self.chance)
        everyone = [*ODD_IDS, *(f"s{n}" for n in range(size - len(ODD_IDS)))]
        self.students = {"cs1": everyone, "cs2": everyone[: max(12, size // 2)]}
        self.routes = {}

    def write(self, release, env):
        for course in self.students:
            self.api.call("POST", "/courses", {"name": course})
        self._add("cs1", "downloaded", download_twice)
        days = {"CALLBOARD_LOG_RETENTION_DAYS": "1", "CALLBOARD_FILE_RETENTION_DAYS": "1"}
        subprocess.check_call([release.python, "-P", "-c", _PRUNE], env=environment(env | days))
        self._add("cs1", "hw", latest)
        self._add("cs2", "hw", best)
        self._add("cs1", "groups", groups)
        self._add("cs2", "cancelled", cancelled)
        self._add("cs1", "inflated", inflated)
        self._add("cs1", "due-later", _change_due(PAST, FUTURE))
        self._add("cs2", "due-added", _change_due(None, PAST))
        self._add("cs2", "due-dropped", _change_due(PAST, None))
        self.running_job = self._add("cs1", "unfinished", unfinished)

    def _add(self, course, name, write):
        assignment = Assignment(self, course, name)
        self.routes[course, name] = assignment.route
        return write(assignment)
