"""Whose eyes a read is for. The viewer decides what is found, and what of it is shown."""

from dataclasses import dataclass

from callboard.common.errors import Forbidden
from callboard.common.text import quoted
from callboard.store import Query


@dataclass(frozen=True)
class Viewer:
    """The operator, a course's staff, a student, or a front end, which sees jobs but no score.

    One viewer can be one of these in one course, and another in the next. A student finds none of
    a course's records: their own work is read through `student_in`.
    """

    courses: frozenset[str] = frozenset()  # whose records it finds
    staff_of: frozenset[str] = frozenset()  # those of them in which nothing is hidden from it
    is_operator: bool = False  # finds and sees everything
    own: frozenset[tuple[str, str]] = frozenset()  # whose work is its own: a course, and their id
    is_read_only: bool = False  # staff, who look at that work as its student would

    @property
    def finds_nothing(self) -> bool:
        return not (self.is_operator or self.courses)

    def finds(self, course: str) -> bool:
        return self.is_operator or course in self.courses

    def is_staff_of(self, course: str) -> bool:
        return self.is_operator or course in self.staff_of

    def student_in(self, course: str) -> str:
        """The id of the one person in `course` whose work it may see, as they would."""
        for its_course, student in self.own:
            if its_course == course:
                return student
        raise Forbidden(f"this is for someone on the roster of course {quoted(course)}")

    def filter(self, field: str = "course") -> Query:
        """Matches the records that it finds. `field` is the one that names their course."""
        return {} if self.is_operator else {field: {"$in": sorted(self.courses)}}


# Also for the server's own reads, such as that of a job which a worker reports on.
OPERATOR = Viewer(is_operator=True)
