"""Three students who upload their work, and staff who keep changing the rules."""

import io
from dataclasses import asdict
from datetime import datetime, timedelta

from callboard.access.viewers import Viewer
from callboard.common.errors import NotAccepted
from callboard.courses import assignments, extensions, policy_edits, roster_edits, schedules
from callboard.formats.gradebooks.rosters import Student
from callboard.grading import overrides, own_submissions, submitting
from tests.simulation import classes
from tests.simulation.classes import COURSE
from tests.simulation.ledger import GROUPS, Ledger
from tests.simulation.oracle import Rules, Upload

COMMANDS = {"upload": 12, "edit_policy": 4, "extend": 4, "set_score": 1.5}
_BY_STAFF = {"reason": "why not", "by": "staff"}
_EDITS = {
    "grace_seconds": (0, 5),
    "late_penalty": (None, "10%/day", "2 points/hour"),
    "slip_days": (0, 0, 1),
    "free_submissions": (None, 1),
    "counts": ("latest", "best"),
    "published": (False, False, True),
}


class Course:
    def __init__(self, world, promises, features):
        self.world, self.store, self.random = world, world.store, world.random
        self.is_scheduled = "schedule" in features
        # Without a solution, only a class's work can show a sick host up, and not on the final.
        is_solved = (self.is_scheduled and "classes" in features) or self.random.random() < 0.3
        self.name = "solved" if is_solved else "unsolved"
        self._has_close = self.random.random() < 0.6
        self._quota = self.random.choice((None, "max_submissions", "max_submissions", "per_day"))
        self.ledger = Ledger(world, promises, self.name, self._first_rules())
        promises.watchers.append(self.ledger)

    def _first_rules(self):
        drawn = {name: self.random.choice(options) for name, options in _EDITS.items()}
        return Rules(
            **drawn, **self._new_dates(), **self._new_quota(), groups=self.random.random() < 0.3
        )

    def _soon(self):
        """Within the storm, or just after it."""
        return self.world.start + timedelta(seconds=self.random.randint(5, 65))

    def _new_dates(self):
        closes = self._soon()
        early = timedelta(seconds=self.random.choice((0, 20, 20, 2 * 3600, 30 * 3600)))
        return {"due": closes - early, **({"closes": closes} if self._has_close else {})}

    def _new_quota(self):
        return {self._quota: self.random.randint(1, 2)} if self._quota else {}

    def open(self):
        store, now = self.store, self.world.now
        config = classes.AUTOGRADED[self.name]
        config = classes.with_final(config) if self.is_scheduled else config
        assignments.put(store, COURSE, self.name, config, now=now)
        for student, group in GROUPS.items():
            roster_edits.add(store, COURSE, student, {"group": group}, now=now)
        first = asdict(self.ledger.rules) | {"extra_penalty": "1 point"}
        policy_edits.edit(store, COURSE, self.name, _as_typed(first), now=now)
        if self.is_scheduled:
            schedules.add(store, COURSE, self.name, None, by="staff", now=now)

    def _someone(self):
        return self.random.choice(("ada", *GROUPS))

    def upload(self):
        """Often twice within a moment, so that the two race for what is left of the quota."""
        student = self._someone()
        self._upload(student)
        if self.random.random() < 0.35:
            self.world.after(self.random.uniform(0.002, 0.1), self._upload, student)

    def _upload(self, student):
        ledger, key = self.ledger, f"key {self.random.getrandbits(40)}"
        earns = self.random.choice((0, 7, 10, 10)), self.random.choice((4, 9, 10))
        upload = Upload(ledger.handing_in_with(student), *earns, self.random.random() < 0.1)

        def hand_in(now):
            files = {"work.txt": io.BytesIO(classes.work_that_earns(*earns))}
            if upload.is_forced:
                sent = COURSE, self.name, Student(student), files, key
                return submitting.submit_one(self.store, *sent, force=True, now=now)
            viewer = Viewer(own=frozenset([(COURSE, student)]))
            sent = viewer, COURSE, self.name, files
            return own_submissions.hand_in(self.store, *sent, key=key, now=now)

        def route(now):
            try:
                return ledger.accepted(upload, hand_in(now))
            except NotAccepted:
                ledger.refused(upload)
                raise

        self.world.call_until_answered("upload", route, upload=upload)

    def edit_policy(self):
        for _ in range(self.random.choice((1, 1, 2))):
            name = self.random.choice(list(_EDITS))
            one = {name: self.random.choice(_EDITS[name])}
            self._edit(self.random.choice((one, one, self._new_dates(), self._new_quota() or one)))

    def _edit(self, changes):
        def route(now):
            policy_edits.edit(self.store, COURSE, self.name, _as_typed(changes), now=now)
            return self.ledger.decided()

        self.world.call("edit policy", route, changes=changes)

    def extend(self):
        """Often twice at once, by two of the staff."""
        student, more_time = self._someone(), {"due": self._soon() + timedelta(seconds=10)}
        grants = [more_time, {"extra_submissions": 1}, {"withdraw": True}]
        for changes in self.random.choice((grants[:1], grants[:2], self.random.sample(grants, 2))):
            self._extend(student, changes)

    def _extend(self, student, changes):
        whose = {"group": GROUPS[student]} if self.random.random() < 0.2 else {"student": student}

        def route(now):
            asked = COURSE, self.name, extensions.Grant(**_as_typed(changes))
            extensions.grant(self.store, *asked, **whose, **_BY_STAFF, now=now)
            return self.ledger.decided()

        self.world.call("extend", route, changes=changes)

    def set_score(self):
        decide, given = self.random.choice(
            [
                (overrides.decide, {"score": self.random.choice((None, 1, 6, 8))}),
                (overrides.adjust, {"points": self.random.choice((-3, 1))}),
            ]
        )
        student = self._someone()

        def route(now):
            decide(self.store, COURSE, self.name, student=student, **given, **_BY_STAFF, now=now)
            return self.ledger.decided()

        self.world.call("set score", route, **given)


def _as_typed(changes):
    return {name: it.isoformat() if type(it) is datetime else it for name, it in changes.items()}
