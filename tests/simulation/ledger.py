"""Keeps what a course's people asked for, and holds the product to what `oracle` makes of it."""

from dataclasses import replace
from datetime import timedelta
from itertools import product

from callboard.common import limits
from callboard.common.documents import unpack
from callboard.common.messages import Outcome
from callboard.grading import grades
from tests.simulation import classes, oracle
from tests.simulation.oracle import Leeway

GROUPS = {"ada": "red", "bo": "red", "cy": "blue"}  # by student


class _Versions(list):
    """Each value that something has had, with the step at which it got it."""

    @property
    def last(self):
        return self[-1][1]

    def since(self, step):
        """An operation that began then may have read any of these."""
        before = [value for at, value in self if at < step]
        return [before[-1], *(value for at, value in self if at >= step)]


class Ledger:
    def __init__(self, world, promises, assignment, rules):
        self.world, self.store, self.name = world, world.store, assignment
        self.promises, self.require = promises, promises.require
        self._rules = _Versions([(0, rules)])
        self._leeway = {student: _Versions([(0, Leeway())]) for student in GROUPS}
        self._overrides = {student: [] for student in GROUPS}  # id, step and score
        self._adjusted = dict.fromkeys(GROUPS, 0)
        self._uploads = {}  # by the id of the run that stored it
        self._by_job = {}
        self._scheduled = set()  # the first jobs of the work that the schedule has graded
        self._writers = set()  # the steps at which the operations began that stored a decision

    @property
    def rules(self):
        return self._rules.last

    def handing_in_with(self, student):
        team = [each for each in GROUPS if GROUPS[each] == GROUPS[student]]
        return team if self.rules.groups else [student]

    def uploads_of(self, student):
        theirs = (upload for upload in self._uploads.values() if student in upload.members)
        return sorted(theirs, key=lambda upload: upload.at)

    def _terms_seen(self, student, operation):
        """Every policy and extension that it may have read."""
        began = operation.began
        return product(self._rules.since(began), self._leeway[student].since(began))

    # Writes

    def assignments_changed(self, _, assignment, operation):
        if operation:
            self._rules.append(
                (self.world.steps, replace(self.rules, **operation.facts["changes"]))
            )
            self._writers.add(operation.began)
            asked = {name: it for name, it in vars(self.rules).items() if name != "late_penalty"}
            is_kept = asked.items() <= assignment["policy"].items()
            self.require(is_kept, 1, "a change of policy was undone")

    def extensions_changed(self, _, extension, operation):
        versions, changes = self._leeway[extension["student"]], operation.facts["changes"]
        leeway = Leeway() if "withdraw" in changes else replace(versions.last, **changes)
        versions.append((self.world.steps, leeway))
        self.require(vars(leeway).items() <= extension.items(), 1, "an extension was undone")
        self._writers.add(operation.began)

    def overrides_changed(self, _, override, operation):
        """Two at once may take effect in either order."""
        theirs = self._overrides[override["student"]]
        is_last = all(its_id < override["_id"] for its_id, at, _ in theirs if at < operation.began)
        self.require(is_last, 1, "an override is outranked by an earlier one")
        theirs.append((override["_id"], self.world.steps, operation.facts["score"]))
        self._writers.add(operation.began)

    def adjustments_changed(self, _, adjustment, operation):
        self._adjusted[adjustment["student"]] += operation.facts["points"]
        self._writers.add(operation.began)

    def runs_changed(self, before, run, operation):
        if before:
            return
        if upload := operation.facts.get("upload"):
            self.require(not upload.at, 3, "an upload that was sent again is stored twice")
            is_due = upload.is_forced or self._admits(upload, operation, leniently=True)
            self.require(is_due, 4, "an upload was taken past the close or the quota")
            upload.at, upload.step = operation.now, self.world.steps
            self._uploads[run["_id"]] = upload
        elif "schedule" in run:
            self.world.note("scheduled run")
            for entry in unpack(run["roster"])["student"]:
                self._check_scheduled(entry["regrade"]["first_job"], operation)

    def _check_scheduled(self, first_job, operation):
        self.require(first_job not in self._scheduled, 3, "a schedule graded the same work twice")
        self._scheduled.add(first_job)
        if upload := self._by_job.get(first_job):
            terms = (it for each in upload.members for it in self._terms_seen(each, operation))
            is_over = any(oracle.time_ends(*each) < operation.now for each in terms)
            self.require(is_over, 4, "a schedule graded a student who still had time")

    def jobs_changed(self, before, job, _):
        if not (job and job["run"]):
            return
        first_job = job.get("regrade", {}).get("first_job")
        if upload := self._by_job.get(first_job) or self._uploads.get(job["run"]):
            self._by_job[job["_id"]] = upload
            upload.jobs = [*(each for each in upload.jobs if each["_id"] != job["_id"]), job]

    def _admits(self, upload, operation, *, leniently):
        """Whether some state that the operation may have seen admits it, or else every one."""
        for student in upload.members:
            others = [it for it in self.uploads_of(student) if not it.is_forced]
            used = [it.at for it in others if not (leniently and it.may_be_given_back)]
            terms = self._terms_seen(student, operation)
            verdicts = (oracle.admits(*each, used, operation.now) for each in terms)
            if not (any if leniently else all)(verdicts):
                return False
        return leniently or len(self._uploads) < limits.OWN_UNGRADED

    # Replies

    def accepted(self, upload, outcome):
        named = self._uploads if upload.is_forced else self._by_job
        self.require(upload.at, 4, "an acknowledged upload is not stored")
        self.require(named.get(outcome.value, upload) is upload, 4, "a receipt is another's")
        is_repeat = upload.step < self.world.operation.began
        self.world.note("upload repeated" if is_repeat else "upload acknowledged")
        return outcome

    def refused(self, upload):
        operation = self.world.operation
        is_repeat = upload.at and upload.step < operation.began
        self.require(not is_repeat, 4, "an upload that was taken is refused when it is sent again")
        is_due = self._admits(upload, operation, leniently=False)
        self.require(not is_due, 4, "an upload was refused within its dates and its quota")

    def decided(self):
        operation = self.world.operation
        self.require(operation.began in self._writers, 4, "a decision of staff is not stored")
        self.world.note(f"{operation.name} acknowledged")
        return Outcome(None, [])

    # Once all is calm

    def has_time_left(self, student, at_least=timedelta(0)):
        return self.world.now + at_least <= oracle.time_ends(self.rules, self._leeway[student].last)

    def known_students(self):
        """All but those with two uploads in one millisecond, or one whose score is in doubt."""
        for student in GROUPS:
            uploads = self.uploads_of(student)
            is_in_order = len({upload.at for upload in uploads}) == len(uploads)
            if is_in_order and all(map(self._is_known, uploads)):
                yield student

    def _is_known(self, upload):
        results = [job["result"] for job in upload.jobs]
        if not (results and all(results)):
            return False
        has_met_sick_host = any(each["worker"] in self.promises.sick for each in results)
        return not (has_met_sick_host and classes.is_excused(upload.jobs, self.promises))

    def from_work(self, student):
        score = oracle.score(self.rules, self._leeway[student].last, self.uploads_of(student))
        return None if score is None else round(score + self._adjusted[student], 6)

    def earned(self, student):
        *_, override = max(self._overrides[student], default=[None])
        return self.from_work(student) if override is None else override

    def rests_on_the_final(self, student):
        contenders = oracle.contenders(self.rules, self.uploads_of(student))
        jobs = (job for upload in contenders for job in upload.jobs)
        return any(classes.is_final(job) and job["result"]["status"] == "graded" for job in jobs)

    def has_ever_published(self):
        return any(rules.published for _, rules in self._rules)

    def unscheduled(self):
        """Says whose work has yet to meet the final autograder."""
        for student in self.known_students():
            for upload in oracle.contenders(self.rules, self.uploads_of(student)):
                is_far_off = self.has_time_left(student, timedelta(minutes=5))
                if not (is_far_off or any(map(classes.is_final, upload.jobs))):
                    yield f"the work of {student} awaits the final autograder"

    def check_grades(self):
        for upload in self._uploads.values():
            self.require(upload.jobs, 1, "an upload has no job")
        for student in self.known_students():
            earned = self.earned(student)
            given = grades.line_of(self.store, classes.COURSE, self.name, student)["score"]
            self.require(is_same(given, earned), 1, f"{student} earned {earned}, and has {given}")
            points = [upload.outcome[1] for upload in self.uploads_of(student)]
            if earned is not None:
                self.world.note("grade as marked" if earned in points else "grade changed by rules")


def is_same(score, other):
    return score == other or (None not in (score, other) and abs(score - other) < 1e-6)
