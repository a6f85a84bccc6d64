"""Whose eyes a read is for. The viewer decides what is found, and what of it is shown."""

from dataclasses import dataclass

from callboard.store import Query


@dataclass(frozen=True)
class Viewer:
    """The operator, a course's staff, or a front end, which follows jobs but sees no score.

    Courses may share a token, so one viewer can be staff of one course and a front end of another.
    """

    courses: frozenset[str] = frozenset()  # whose records it finds
    staff_of: frozenset[str] = frozenset()  # those of them in which nothing is hidden from it
    is_operator: bool = False  # finds and sees everything

    @property
    def finds_nothing(self) -> bool:
        return not (self.is_operator or self.courses)

    def finds(self, course: str) -> bool:
        return self.is_operator or course in self.courses

    def is_staff_of(self, course: str) -> bool:
        return self.is_operator or course in self.staff_of

    def filter(self, field: str = "course") -> Query:
        """Matches the records that it finds. `field` is the one that names their course."""
        return {} if self.is_operator else {field: {"$in": sorted(self.courses)}}


# Also for the server's own reads, such as that of a job which a worker reports on.
OPERATOR = Viewer(is_operator=True)
