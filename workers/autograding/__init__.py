"""Grading one submission with an autograder, on a worker or on the caller's own machine."""

from workers.autograding.grader import Grader

__all__ = ["Grader"]
