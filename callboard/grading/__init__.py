"""Assignments, graded in runs of jobs; a job is tried in attempts of stages."""
