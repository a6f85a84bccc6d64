"""What someone is in a course."""

from enum import StrEnum


class Role(StrEnum):
    INSTRUCTOR = "instructor"
    TA = "ta"
    STUDENT = "student"
