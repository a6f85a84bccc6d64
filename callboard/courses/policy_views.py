"""An assignment's policy as staff read it."""

from dataclasses import dataclass
from datetime import datetime

from callboard.courses import assignments, course_settings, extensions, policy
from callboard.courses.policy import Policy
from callboard.formats.autograders.grades import Visibility
from callboard.store import Store


@dataclass(frozen=True, kw_only=True)
class PolicyView(Policy):
    time_zone: str  # the course's
    ends_at: datetime | None  # when the last extension has run out too
    released: list[Visibility]  # what students see now


def get(store: Store, course: str, assignment: str, *, now: datetime) -> PolicyView:
    rules = policy.of(assignments.get(store, course, assignment))
    in_force = extensions.in_force(store, course, assignment)
    shown = rules.shown(in_force, now)
    return PolicyView(
        **vars(rules),
        time_zone=course_settings.get(store, course).time_zone.key,
        ends_at=rules.all_end_at(in_force),
        released=[each for each in Visibility if each in shown],
    )
