"""The roles in a roster's file, in the words of each LMS."""

import re

from callboard.common.errors import Invalid
from callboard.common.text import letters, quoted
from callboard.protocol.roles import Role

# Someone with several roles gets the first of these that they have.
_WORDS: dict[Role | None, set[str]] = {
    Role.INSTRUCTOR: {
        "instructor",
        "teacher",
        "editingteacher",
        "professor",
        "lecturer",
        "faculty",
    },
    Role.TA: {
        *("ta", "headta", "teachingassistant", "courseassistant", "assistant", "grader"),
        *("marker", "tutor", "reader", "noneditingteacher", "staff"),
    },
    Role.STUDENT: {"student", "learner", "auditor", "waitliststudent"},
    None: {"observer", "designer", "coursebuilder", "guest", "manager", "studentview", "noroles"},
}


def read_role(cell: str, where: str) -> Role | None:
    """`None` for those who neither learn nor teach, such as an observer."""
    held = {letters(part).removesuffix("enrollment") for part in re.split("[,;/]", cell)}
    for role, words in _WORDS.items():
        if held & words:
            return role
    raise Invalid(f"{where}: the role {quoted(cell)} must be student, TA or instructor")
