"""Telling a course's own servers that a job or run has finished."""
