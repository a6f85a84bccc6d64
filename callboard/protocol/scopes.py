"""What a token may do."""

from enum import StrEnum


class Scope(StrEnum):
    OPERATOR = "operator"  # everything but the workers' own routes
    CLUSTER = "cluster"  # the workers' own routes
    ADMIN = "admin"  # all of one course
    QUERY = "query"  # the progress of one course's runs and jobs
    SUBMIT = "submit"  # starting one course's runs
    STUDENT = "student"  # one person's own work in one course
    PREDICT = "predict"  # calling models
    METRICS = "metrics"  # reading /metrics


COURSE_SCOPES = (Scope.ADMIN, Scope.QUERY, Scope.SUBMIT)
BROADWAY_SCOPES = {"tokens": Scope.ADMIN, "query_tokens": Scope.QUERY}  # by a course's field
