"""An LMS's gradebook that goes down, loses replies and refuses stale timestamps."""

from callboard.common.errors import Conflict, Unavailable
from callboard.courses import roster_edits
from callboard.lti import columns, ties
from callboard.lti.claims import Launch
from tests.simulation import classes
from tests.simulation.classes import COURSE
from tests.simulation.ledger import GROUPS, is_same

_COLUMN = "https://lms.example/columns/1"


class Lms:
    def __init__(self, world, ledger):
        self.world, self.ledger = world, ledger
        self.down_until = 0
        self._cells = {}  # by user, the timestamp and the score

    def tie(self):
        store, now = self.world.store, self.world.now
        launch = Launch("lms", "1", "1", "CS 1", None, "", "", "", _COLUMN, "", None)
        store.lti_ties.insert_one(ties._new(launch, COURSE, now))
        for student in GROUPS:
            linked = {"lms_user": student, "lms_courses": [launch.tie]}
            roster_edits.add(store, COURSE, student, linked, now=now)

    def _reach(self):
        self.world.may_stall("LMS slow")
        if self.world.seconds < self.down_until:
            raise Unavailable("the LMS is down")

    def line_items(self):
        self._reach()
        ours = columns.resource_id(COURSE, self.ledger.name)
        return [columns.LineItem(_COLUMN, classes.FULL, ours)]

    def post(self, column_url, user, points, stamp):
        world, ledger = self.world, self.ledger
        self._reach()
        may_show = world.visibility != "after_published" or ledger.has_ever_published()
        ledger.require(may_show or not points, 4, "the LMS was sent a score that is withheld")
        sent = user, points and points["score"], stamp
        if world.strikes("LMS request late"):
            world.in_flight += 1
            world.after(world.random.uniform(0, 60), self._take_late, *sent)
            raise Unavailable("the LMS did not answer")
        if not self._take(*sent):
            raise Conflict("a score with a later timestamp is on record")
        if world.strikes("LMS reply lost"):
            raise Unavailable("the LMS did not answer")

    def _take_late(self, *sent):
        self.world.in_flight -= 1
        self._take(*sent)

    def _take(self, user, score, stamp):
        """Like Moodle, it compares whole seconds."""
        stamp = stamp.replace(microsecond=0)
        if user in self._cells and stamp <= self._cells[user][0]:
            self.world.note("LMS refused a stale score", user)
            return False
        self.world.note("LMS cell cleared" if score is None else "LMS took a score", user)
        self._cells[user] = stamp, score
        return True

    def _should_hold(self, student):
        """What the student may see of what they have earned. An LMS takes no negative score."""
        ledger, visibility = self.ledger, self.world.visibility
        waits_for_all = visibility == "after_due_date" or ledger.rests_on_the_final(student)
        is_hidden = visibility == "after_published" or (
            waits_for_all and any(map(ledger.has_time_left, GROUPS))
        )
        is_shown = ledger.rules.published or not (is_hidden or ledger.from_work(student) is None)
        earned = ledger.earned(student)
        return max(earned, 0) if is_shown and earned is not None else None

    def unsettled(self):
        if any(score["due_at"] for score in self.world.store.lti_scores.docs.values()):
            yield "a score is on its way to the LMS"
        for student in self.ledger.known_students():
            held, earned = self._cells.get(student, (None, None))[1], self._should_hold(student)
            if not is_same(held, earned):
                yield f"the LMS has {held} for {student}, not {earned}"
