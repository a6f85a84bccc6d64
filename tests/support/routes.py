"""Every route of the app: who may call it, with what, and what the audit record then says.

A row's key is the method and the route, with its converters left out. `{name}` in a body or a
query stands for an id of the course `cs1`, as `<name>` does in a route.
"""

from typing import Any, NamedTuple

from tests.support import classes, deploying
from tests.support.grading import STAGE

# `admin`, `query` and `submit` are tokens of `cs1`. The `outsider` is the admin of `cs2`.
# On the roster of `cs1` are `{student}`, the classmate `bob`, someone who dropped, a TA and an
# instructor; `other_ta` assists in `cs2`. Each of these has a student token, for their own work:
OWN_TOKENS = {"student", "classmate", "ta_token", "other_ta_token"}
# And these have signed in as people. They have no token, so only pages are tried with them.
# `viewing` is the admin of `cs1`, viewing as `{student}`.
STUDENT_SESSIONS = {"student_session", "classmate_session"}
SESSIONS = STUDENT_SESSIONS | {"dropped_session", "ta", "other_ta", "instructor", "viewing"}
THE_STUDENT = {"student", "student_session"}
ENROLLED = THE_STUDENT | STUDENT_SESSIONS | {"classmate", "ta_token", "ta", "instructor"}  # in cs1
ANY_PERSON = ENROLLED | {"other_ta_token", "other_ta"}
OF_CS2 = {"outsider", "other_ta", "other_ta_token"}
OPERATOR = {"operator"}
CLUSTER = {"cluster"}
INSTRUCTOR = {"operator", "admin", "viewing", "instructor"}
ADMIN = INSTRUCTOR | {"ta"}
QUERY = ADMIN | {"query"}
SUBMIT = ADMIN | {"submit"}
ANY_ADMIN = ADMIN | {"outsider", "other_ta"}
SIGNED_IN = ANY_ADMIN | ANY_PERSON
PREDICT = {"operator", "predict"}
METRICS = {"operator", "metrics"}
MACHINE = {"machine"}  # the credential of a worker that holds nothing
ANY_TOKEN = MACHINE | CLUSTER | QUERY | SUBMIT | SIGNED_IN | PREDICT | METRICS
ANYONE = ANY_TOKEN | SESSIONS | {"nobody", "revoked", "dropped"}


class Row(NamedTuple):
    who: set[str]
    recorded: str | None = None
    body: Any = None
    query: str = ""
    ids: dict[str, str] | None = None  # other things than the usual, for the route's variables
    status: int | None = None  # if those who may call it get no success
    files: dict[str, tuple[str, bytes]] | None = None  # by field, the name and content of each


_CONFIG = {"student_pipeline": [STAGE]}
_ROSTER = {"students_env": [{}]}
_REGRADE = {"runs": ["{run_id}"]}
_DOWNLOAD = {"download": "{download}"}
GRADEBOOK = b"Student,ID,SIS User ID,SIS Login ID,Section,hw (1)\nAda,1,1,ada,A,\n"
_AS_WORKER = {"incarnation": "{incarnation}"}
_ONNX = {"name": "new", "model_format": "ONNX", "model_content_hash_value": "0" * 64}
_RERANK = {"model": "{idle_model}", "query": "a", "documents": ["b"]}
_RUNNING = {"job_id": "running_job", "run_id": "running_run"}
_APPLY = {"sha256": "0" * 64, "deploy": None}
_REPLICA_LOG = {"model": "gone", "replica": "r", "version": 1, "number": 0, "text": ""}
_IDLE = {"name": "idle_model"}
_CANARY = {"name": "canary_model"}
_GRADER = {"worker_id": "grader"}
_MACHINE = {"worker_id": "machine"}
_HW = "/api/v2/courses/<course>/assignments/<assignment>"
_ML = "/_plugins/_ml"

_OPEN = {
    "GET /healthz": Row(ANYONE),
    "GET /readyz": Row(ANYONE),
    "GET /metrics": Row(METRICS),
    "GET /api/v2/openapi.json": Row(ANYONE),
    "GET /api/v2/docs/": Row(ANYONE),
    "GET /api/v2/docs/<path>": Row(ANYONE),
}

_V1 = {
    "POST /api/v1/grading_config/<course>/<assignment>": Row(ADMIN, "assignment.put", _CONFIG),
    "GET /api/v1/grading_config/<course>/<assignment>": Row(ADMIN),
    "POST /api/v1/grading_run/<course>/<assignment>": Row(
        SUBMIT, body=_ROSTER, ids={"assignment": "pipeline"}
    ),
    "GET /api/v1/grading_run_status/<course>/<run_id>": Row(QUERY),
    "GET /api/v1/grading_run_env/<course>/<run_id>": Row(ADMIN),
    "GET /api/v1/grading_job_log/<course>/<job_id>": Row(ADMIN),
    "GET /api/v1/queue/<course>/length": Row(ADMIN),
    "GET /api/v1/queue/<course>/<job_id>/position": Row(QUERY, ids={"job_id": "queued_job"}),
    "GET /api/v1/worker/<course>/<scope>": Row(ADMIN),
    "GET /api/v1/stream/<course>/<job_id>": Row(QUERY),
    "POST /api/v1/worker/<worker_id>": Row(
        CLUSTER, body={"hostname": "h"}, ids={"worker_id": "unused"}
    ),
    "POST /api/v1/heartbeat/<worker_id>": Row(CLUSTER, ids=_GRADER),
    "GET /api/v1/grading_job/<worker_id>": Row(CLUSTER, ids=_GRADER, status=498),
    "POST /api/v1/grading_job/<worker_id>": Row(CLUSTER, body={}, ids=_GRADER, status=400),
    "GET /api/v1/worker_ws/<worker_id>": Row(CLUSTER),
}

_COURSES = {
    "GET /api/v2/status": Row(ANY_ADMIN),
    "POST /api/v2/courses": Row(OPERATOR, "course.create", {"name": "cs3"}),
    "GET /api/v2/courses": Row(ANY_TOKEN),
    "GET /api/v2/courses/<course>": Row(QUERY),
    "PATCH /api/v2/courses/<course>": Row(ADMIN, "course.edit", {"slip_days": 3}),
    "POST /api/v2/courses/<course>/archive": Row(ADMIN, "course.archive"),
    "POST /api/v2/courses/<course>/unarchive": Row(ADMIN, "course.unarchive"),
    "GET /api/v2/courses/<course>/roster": Row(ADMIN),
    "PUT /api/v2/courses/<course>/roster": Row(ADMIN, "roster.load", GRADEBOOK),
    "POST /api/v2/courses/<course>/roster/preview": Row(ADMIN, body=GRADEBOOK),
    "POST /api/v2/courses/<course>/roster": Row(ADMIN, "roster.add", {"id": "{student}"}),
    "POST /api/v2/courses/<course>/roster/links": Row(INSTRUCTOR, "roster.link"),
    "POST /api/v2/courses/<course>/roster/drop": Row(ADMIN, "roster.drop", {"ids": ["grace"]}),
    "GET /api/v2/courses/<course>/submissions.zip": Row(ADMIN),
    "GET /api/v2/courses/<course>/contents": Row(ADMIN),
    "DELETE /api/v2/courses/<course>": Row(OPERATOR, "course.delete", query="confirm=cs1"),
    f"DELETE {_HW}": Row(ADMIN, "assignment.delete", query="confirm=hw"),
    "DELETE /api/v2/courses/<course>/roster": Row(
        ADMIN, "person.delete", query="person={student}&confirm={student}"
    ),
    f"POST {_HW}/schedules": Row(ADMIN, "schedule.add", {"at": "2030-01-02"}),
    f"GET {_HW}/schedules": Row(ADMIN),
    f"GET {_HW}/fetches": Row(ADMIN),
    f"POST {_HW}/fetches/retry": Row(ADMIN, "fetch.retry", {}),
    f"POST {_HW}/fetches/dismiss": Row(ADMIN, "fetch.dismiss", {}),
    f"DELETE {_HW}/schedules/<schedule_id>": Row(ADMIN, "schedule.remove"),
    f"PUT {_HW}/final-autograder": Row(
        ADMIN, "final_autograder.put", classes.zipped(classes.SHELL_AUTOGRADER)
    ),
    f"DELETE {_HW}/final-autograder": Row(ADMIN, "final_autograder.remove"),
    "POST /api/v2/tokens": Row(ADMIN, "token.create", {"scope": "query", "course": "cs1"}),
    "GET /api/v2/tokens": Row(ANY_ADMIN),
    "DELETE /api/v2/tokens/<token_id>": Row(ADMIN, "token.revoke"),
    "GET /api/v2/audit": Row(OPERATOR),
    "GET /api/v2/courses/<course>/assignments": Row(ADMIN),
    f"PUT {_HW}": Row(ADMIN, "assignment.put", _CONFIG),
    f"GET {_HW}": Row(ADMIN),
    f"POST {_HW}/runs": Row(SUBMIT, body=_ROSTER, ids={"assignment": "pipeline"}),
    f"PUT {_HW}/autograder": Row(ADMIN, "assignment.put", classes.zipped(classes.SHELL_AUTOGRADER)),
    f"PUT {_HW}/solution": Row(ADMIN, "solution.put", b"echo 10", "filename=answer.sh"),
    f"DELETE {_HW}/solution": Row(ADMIN, "solution.remove"),
    f"GET {_HW}/soundness": Row(ADMIN),
    f"POST {_HW}/check": Row(ADMIN),
    f"GET {_HW}/check": Row(ADMIN),
    f"POST {_HW}/submissions": Row(SUBMIT, body=b"echo 1", query="student=x&filename=answer.sh"),
    f"GET {_HW}/submissions": Row(ADMIN, query="student={student}"),
    f"POST {_HW}/matches": Row(ADMIN, body=_DOWNLOAD),
    f"POST {_HW}/classes": Row(ADMIN, body=_DOWNLOAD),
    f"GET {_HW}/grades": Row(ADMIN, query="run={run_id}"),
    f"GET {_HW}/grades.csv": Row(ADMIN, query="run={run_id}"),
    f"POST {_HW}/gradebook": Row(ADMIN, body=GRADEBOOK, query="run={run_id}"),
    f"POST {_HW}/overrides": Row(
        ADMIN, "score.override", {"student": "{student}", "score": 1, "reason": "late"}
    ),
    f"GET {_HW}/overrides": Row(ADMIN),
    f"POST {_HW}/adjustments": Row(
        ADMIN, "score.adjust", {"student": "{student}", "points": 1, "reason": "tidy"}
    ),
    f"GET {_HW}/adjustments": Row(ADMIN),
    f"GET {_HW}/policy": Row(ADMIN),
    f"PATCH {_HW}/policy": Row(ADMIN, "policy.edit", {"counts": "best"}),
    f"POST {_HW}/publish": Row(ADMIN, "assignment.publish", {"published": True}),
    f"POST {_HW}/extensions": Row(
        ADMIN, "assignment.extend", {"student": "{student}", "extra_submissions": 1}
    ),
    f"GET {_HW}/extensions": Row(ADMIN),
    f"GET {_HW}/tally": Row(ADMIN),
    f"GET {_HW}/standing": Row(ADMIN, query="student={student}"),
    "GET /api/v2/courses/<course>/gradebook": Row(ADMIN),
    "GET /api/v2/courses/<course>/gradebook.csv": Row(ADMIN),
    "POST /api/v2/courses/<course>/files": Row(ADMIN, body=b"content"),
    "GET /api/v2/files/<file_id>": Row(ADMIN | CLUSTER),
    "POST /api/v2/courses/<course>/webhooks": Row(ADMIN, "webhook.add", {"url": "{hook_url}"}),
    "GET /api/v2/webhooks": Row(ANY_ADMIN),
    "DELETE /api/v2/webhooks/<webhook_id>": Row(ADMIN, "webhook.remove"),
    "GET /api/v2/webhooks/<webhook_id>/deliveries": Row(ADMIN),
    "GET /api/v2/runs": Row(QUERY | ANY_ADMIN),
    "GET /api/v2/runs/<run_id>": Row(QUERY),
    "GET /api/v2/runs/<run_id>/jobs": Row(QUERY),
    "GET /api/v2/runs/<run_id>/changes": Row(ADMIN, ids={"run_id": "regrade"}),
    "POST /api/v2/runs/<run_id>/cancel": Row(ADMIN, "run.cancel", ids=_RUNNING),
    "POST /api/v2/regrades": Row(ADMIN, "run.regrade", _REGRADE),
    "POST /api/v2/regrades/preview": Row(ADMIN, body=_REGRADE),
    "GET /api/v2/jobs/<job_id>": Row(QUERY),
    "GET /api/v2/jobs/<job_id>/feedback": Row(QUERY),
    "GET /api/v2/jobs/<job_id>/log": Row(ADMIN),
    "GET /api/v2/jobs/<job_id>/log/stream": Row(ADMIN),
    "GET /api/v2/jobs/<job_id>/result": Row(ADMIN),
    "GET /api/v2/jobs/<job_id>/evidence": Row(ADMIN),
    "GET /api/v2/jobs/<job_id>/recipe": Row(ADMIN),
    "POST /api/v2/jobs/<job_id>/cancel": Row(ADMIN, "job.cancel", ids=_RUNNING),
}

_MY_HW = "/api/v2/me/courses/<course>/assignments/<assignment>"
_MINE = {"submission_id": "job_id"}

_OWN_WORK = {
    "GET /api/v2/me/courses": Row(ANY_PERSON),
    "GET /api/v2/me/courses/<course>": Row(ENROLLED),
    f"GET {_MY_HW}": Row(ENROLLED),
    f"POST {_MY_HW}/submissions": Row(ENROLLED, body=b"echo 1", query="filename=answer.sh"),
    f"POST {_MY_HW}/submissions.txt": Row(ENROLLED, body=b"no zip", status=400),
    f"POST {_MY_HW}/fetches": Row(ENROLLED, body={"ref": "main"}),
    f"GET {_MY_HW}/fetches": Row(ENROLLED),
    f"GET {_MY_HW}/fetches/<fetch_id>": Row(THE_STUDENT),
    "GET /api/v2/me/submissions/<submission_id>": Row(THE_STUDENT, ids=_MINE),
    "GET /api/v2/me/submissions/<submission_id>/stream": Row(THE_STUDENT, ids=_MINE),
    "GET /api/v2/me/submissions/<submission_id>/files.zip": Row(THE_STUDENT, ids=_MINE),
}

_WORKERS = {
    "GET /api/v2/workers": Row(ANY_ADMIN),
    "GET /api/v2/workers/<worker_id>": Row(ANY_ADMIN),
    "POST /api/v2/workers/<worker_id>/drain": Row(OPERATOR, "worker.drain"),
    "POST /api/v2/workers/<worker_id>/resume": Row(OPERATOR, "worker.resume"),
    "POST /api/v2/invites": Row(OPERATOR, "invite.create"),
    "GET /api/v2/invites": Row(OPERATOR),
    "DELETE /api/v2/invites/<invite_id>": Row(OPERATOR, "invite.revoke"),
    "GET /api/v2/authority": Row(ANYONE),
    "POST /api/v2/workers/<worker_id>/enrol": Row(
        ANYONE, body={"code": "unknown", "credential": "x" * 32}, status=401
    ),
    "POST /api/v2/workers/<worker_id>/remove": Row(OPERATOR, "worker.remove", ids=_MACHINE),
    "POST /api/v2/workers/<worker_id>/register": Row(
        CLUSTER, body={"hostname": "h", "slots": 1}, ids={"worker_id": "unused"}
    ),
    "POST /api/v2/workers/<worker_id>/heartbeat": Row(CLUSTER, body=_AS_WORKER),
    "POST /api/v2/workers/<worker_id>/claim": Row(CLUSTER, body=_AS_WORKER),
    "POST /api/v2/workers/<worker_id>/sign-off": Row(CLUSTER, body=_AS_WORKER),
    "POST /api/v2/workers/<worker_id>/replica-log": Row(CLUSTER, body=_REPLICA_LOG, status=400),
    "POST /api/v2/jobs/<job_id>/output": Row(
        CLUSTER, body={"lease": "{lease}", "number": 0}, ids=_RUNNING
    ),
    "POST /api/v2/jobs/<job_id>/log": Row(CLUSTER, body={"lease": "{ended_lease}"}),
    "POST /api/v2/jobs/<job_id>/report": Row(
        CLUSTER, body={"lease": "{lease}", "status": "graded"}, ids=_RUNNING
    ),
}

# No replica runs here, so a prediction gets as far as hearing that its model does not serve.
_MODELS = {
    "GET /api/v2/models": Row(OPERATOR),
    "GET /api/v2/models/<name>": Row(OPERATOR),
    "GET /api/v2/models/<name>/history": Row(OPERATOR),
    "POST /api/v2/models/<name>/versions": Row(OPERATOR, "model.add", deploying.zipped()),
    "DELETE /api/v2/models/<name>/versions/<version>": Row(OPERATOR, "model.delete_version"),
    "POST /api/v2/models/<name>/deploy": Row(OPERATOR, "model.deploy"),
    "GET /api/v2/models/<name>/logs": Row(OPERATOR),
    "POST /api/v2/models/<name>/configure": Row(OPERATOR, "model.configure", {"threads": 2}),
    "POST /api/v2/models/<name>/apply": Row(OPERATOR, "model.apply", _APPLY),
    "POST /api/v2/models/<name>/scale": Row(OPERATOR, "model.scale", {"replicas": 1}),
    "GET /api/v2/models/<name>/traffic": Row(OPERATOR),
    "GET /api/v2/workers/<worker_id>/stranded-models": Row(OPERATOR),
    "POST /api/v2/models/<name>/promote": Row(OPERATOR, "model.promote", ids=_CANARY),
    "POST /api/v2/models/<name>/rollback": Row(OPERATOR, "model.rollback"),
    "POST /api/v2/models/<name>/undeploy": Row(OPERATOR, "model.undeploy"),
    "DELETE /api/v2/models/<name>": Row(OPERATOR, "model.delete", ids=_IDLE),
    "POST /api/v2/models/<name>/predict": Row(PREDICT, body={}, ids=_IDLE, status=409),
    "POST /v1/embeddings": Row(PREDICT, body={"model": "{idle_model}", "input": "a"}, status=400),
    "GET /v1/models": Row(PREDICT),
    "GET /v1/models/<name>": Row(PREDICT),
    "POST /v1/rerank": Row(PREDICT, body=_RERANK, status=400),
    "POST /v2/rerank": Row(PREDICT, body=_RERANK, status=400),
    "POST /tei/<name>": Row(PREDICT, body={}, status=400),
    "POST /tei/<name>/embed": Row(PREDICT, body={}, status=400),
    "POST /tei/<name>/rerank": Row(PREDICT, body={}, status=400),
    "POST /tei/<name>/predict": Row(PREDICT, body={}, status=400),
    "GET /tei/<name>/info": Row(PREDICT),
    "GET /tei/<name>/health": Row(PREDICT),
    "POST /v2/repository/index": Row(PREDICT),
    "GET /v2/models/<name>/config": Row(PREDICT),
    "GET /v2/models/<name>/versions/<version>/config": Row(PREDICT, status=400),
    "GET /v2": Row(PREDICT),
    "GET /v2/health/live": Row(PREDICT),
    "GET /v2/health/ready": Row(PREDICT),
    "GET /v2/models/<name>/ready": Row(PREDICT),
    "GET /v2/models/<name>/versions/<version>/ready": Row(PREDICT, status=400),
    "GET /v2/models/<name>": Row(PREDICT),
    "GET /v2/models/<name>/versions/<version>": Row(PREDICT, status=400),
    "POST /v2/models/<name>/infer": Row(PREDICT, body={}, status=400),
    "POST /v2/models/<name>/versions/<version>/infer": Row(PREDICT, body={}, status=400),
}


def _ml(methods, paths, row):
    return {f"{method} {_ML}/{path}": row for method in methods.split() for path in paths.split()}


_ML_COMMONS = {
    "GET /_cluster/settings": Row(OPERATOR),
    "PUT /_cluster/settings": Row(OPERATOR, body={}),
    **_ml("GET POST PUT DELETE", "<rest>", Row(OPERATOR, status=400)),
    **_ml("GET POST", "models/_search model_groups/_search tasks/_search", Row(OPERATOR)),
    **_ml("GET", "models/<name> model_groups/<group_id> tasks/<task_id>", Row(OPERATOR)),
    **_ml("GET", "profile profile/<part> profile/<part>/<ids>", Row(OPERATOR)),
    **_ml("GET", "stats stats/<names> <node_ids>/stats <node_ids>/stats/<names>", Row(OPERATOR)),
    **_ml("POST", "model_groups/_register", Row(OPERATOR, "model_group.add", {"name": "new"})),
    **_ml("PUT", "model_groups/<group_id>", Row(OPERATOR, "model_group.update", {"name": "new"})),
    **_ml("DELETE", "model_groups/<group_id>", Row(OPERATOR, "model_group.delete")),
    **_ml("DELETE", "tasks/<task_id>", Row(OPERATOR, "model_task.delete")),
    **_ml(
        "POST",
        "models/_register_meta models/meta",
        Row(OPERATOR, "model.add", {**_ONNX, "total_chunks": 2}),
    ),
    **_ml(
        "POST",
        "models/_register models/_upload",
        Row(OPERATOR, "model.add", {**_ONNX, "url": "{model_url}"}),
    ),
    **_ml(
        "POST",
        "models/<name>/upload_chunk/<number> models/<name>/chunk/<number>",
        Row(OPERATOR, body=b"chunk", ids={"name": "arriving_model"}),
    ),
    **_ml("POST", "models/<name>/_deploy models/<name>/_load", Row(OPERATOR, "model.deploy")),
    **_ml(
        "POST",
        "models/<name>/_undeploy models/<name>/_unload models/_undeploy models/_unload",
        Row(OPERATOR, "model.undeploy", {"model_ids": ["served"]}),
    ),
    **_ml("PUT", "models/<name>", Row(OPERATOR, "model.update", {"description": "new"})),
    **_ml("DELETE", "models/<name>", Row(OPERATOR, "model.delete", ids=_IDLE)),
    **_ml(
        "POST",
        "models/<name>/_predict _predict/<algorithm>/<name>",
        Row(PREDICT, body={"text_docs": ["a"]}, ids=_IDLE, status=400),
    ),
}

_DASHBOARD = {
    "GET /static/<filename>": Row(ANYONE),
    "GET /sign-in": Row(ANYONE),
    "POST /sign-in": Row(SIGNED_IN - SESSIONS, body={"token": "{own_token}"}),
    "GET /sign-in/link": Row(ANYONE),
    "POST /sign-in/link": Row(ANYONE, body={"link": "{link}"}),
    "GET /sign-in/oidc": Row(ANYONE, status=404),  # no provider is set up here
    "GET /sign-in/oidc/callback": Row(ANYONE, status=404),
    "POST /sign-out": Row(SIGNED_IN),
    "POST /courses/<course>/view-as": Row(ADMIN, "student.view", {"student": "{student}"}),
    "POST /stop-viewing": Row(ANY_ADMIN),
    "GET /": Row(SIGNED_IN),
    "GET /workers": Row(ANY_ADMIN),
    "POST /workers": Row(OPERATOR, "invite.create"),
    "POST /workers/<worker_id>/remove": Row(OPERATOR, "worker.remove", ids=_MACHINE),
    "GET /workers/<worker_id>": Row(ANY_ADMIN),
    "POST /workers/<worker_id>/drain": Row(OPERATOR, "worker.drain"),
    "POST /workers/<worker_id>/resume": Row(OPERATOR, "worker.resume"),
    "GET /outages": Row(ANY_ADMIN),
    "GET /runs": Row(ANY_ADMIN),
    "GET /runs/<run_id>": Row(ADMIN),
    "GET /runs/<run_id>/grades.csv": Row(ADMIN),
    "POST /runs/<run_id>/cancel": Row(ADMIN, "run.cancel", ids=_RUNNING),
    "POST /runs/<run_id>/regrade": Row(ADMIN, "run.regrade", {"key": "k", "autograder": "same"}),
    "GET /runs/<run_id>/changes": Row(ADMIN, ids={"run_id": "regrade"}),
    "GET /jobs/<job_id>": Row(ADMIN),
    "GET /jobs/<job_id>/<stream>.txt": Row(ADMIN),
    "GET /jobs/<job_id>/stream": Row(ADMIN),
    "POST /jobs/<job_id>/cancel": Row(ADMIN, "job.cancel", ids=_RUNNING),
    "GET /models": Row(OPERATOR),
    "GET /models/<name>": Row(OPERATOR),
    "POST /models/<name>/promote": Row(OPERATOR, "model.promote", ids=_CANARY),
    "POST /models/<name>/configure": Row(OPERATOR, "model.configure", {"threads": "2"}),
    "POST /models/<name>/rollback": Row(OPERATOR, "model.rollback"),
    "POST /models/<name>/undeploy": Row(OPERATOR, "model.undeploy"),
}

_CS1 = "/courses/<course>"
_PAGE = f"{_CS1}/assignments/<assignment>"
_TABLE = {"file": ("canvas.csv", GRADEBOOK)}
_WORK = {"file": ("answer.sh", b"echo 1")}
_BUNDLE = "hw.zip", classes.zipped(classes.SHELL_AUTOGRADER)
_DECISION = {"student": "{student}", "points": "1", "reason": "appeal", "seen": "{seen_grade}"}

_COURSE_PAGES = {
    "GET /courses": Row(ANY_ADMIN),
    "POST /courses": Row(OPERATOR, "course.create", {"name": "cs3"}),
    f"GET {_CS1}": Row(ADMIN),
    f"POST {_CS1}/assignments": Row(ADMIN, "policy.edit", {"name": "new"}),
    f"GET {_CS1}/gradebook": Row(ADMIN),
    f"GET {_CS1}/gradebook.csv": Row(ADMIN),
    f"GET {_CS1}/roster": Row(ADMIN),
    f"POST {_CS1}/roster": Row(INSTRUCTOR, "roster.add", {"id": "{student}"}),
    f"POST {_CS1}/roster/drop": Row(INSTRUCTOR, "roster.drop", {"id": "grace"}),
    f"POST {_CS1}/roster/links": Row(INSTRUCTOR, "roster.link"),
    f"POST {_CS1}/roster/link": Row(INSTRUCTOR, "roster.link", {"id": "the-instructor"}),
    f"POST {_CS1}/roster/files": Row(INSTRUCTOR, files=_TABLE),
    f"GET {_CS1}/roster/files/<table>": Row(ADMIN),
    f"POST {_CS1}/roster/files/<table>": Row(INSTRUCTOR, "roster.load"),
    f"GET {_CS1}/student": Row(ADMIN, query="student=bob"),
    f"GET {_CS1}/files/<file_id>.zip": Row(ADMIN),
    f"GET {_CS1}/settings": Row(ADMIN),
    f"POST {_CS1}/settings": Row(ADMIN, "course.edit", {"slip_days": "3"}),
    f"POST {_CS1}/tokens": Row(INSTRUCTOR, "token.create", {"name": "grace"}),
    f"POST {_CS1}/tokens/<token_id>/revoke": Row(INSTRUCTOR, "token.revoke"),
    f"GET {_CS1}/submissions.zip": Row(ADMIN),
    f"POST {_CS1}/archive": Row(ADMIN, "course.archive"),
    f"POST {_CS1}/unarchive": Row(ADMIN, "course.unarchive"),
    f"GET {_CS1}/delete": Row(INSTRUCTOR, query="person=bob"),
    f"POST {_CS1}/delete": Row(OPERATOR, "course.delete", {"confirm": "cs1"}),
    f"GET {_PAGE}": Row(ADMIN),
    f"GET {_PAGE}/grades.csv": Row(ADMIN),
    f"POST {_PAGE}/regrade": Row(ADMIN, "run.regrade", {"key": "k", "who": "everyone"}),
    f"POST {_PAGE}/publish": Row(ADMIN, "assignment.publish", {"published": "true"}),
    f"POST {_PAGE}/downloads": Row(ADMIN, files=_WORK),
    f"GET {_PAGE}/downloads/<download>": Row(ADMIN),
    f"POST {_PAGE}/downloads/<download>": Row(ADMIN, body={"key": "k", "seen": "{seen_matches}"}),
    f"POST {_PAGE}/lms": Row(ADMIN, files=_TABLE),
    f"GET {_PAGE}/lms/<table>": Row(ADMIN),
    f"GET {_PAGE}/lms/<table>/filled": Row(ADMIN),
    f"GET {_PAGE}/setup": Row(ADMIN),
    f"POST {_PAGE}/autograder": Row(ADMIN, "assignment.put", files={"autograder": _BUNDLE}),
    f"POST {_PAGE}/solution/remove": Row(ADMIN, "solution.remove"),
    f"POST {_PAGE}/check": Row(ADMIN),
    f"POST {_PAGE}/policy": Row(ADMIN, "policy.edit", {"counts": "best"}),
    f"POST {_PAGE}/extensions": Row(
        ADMIN, "assignment.extend", {"student": "{student}", "extra_submissions": "1"}
    ),
    f"POST {_PAGE}/overrides": Row(ADMIN, "score.override", _DECISION),
    f"POST {_PAGE}/adjustments": Row(ADMIN, "score.adjust", _DECISION),
    f"POST {_PAGE}/submissions": Row(ADMIN, body={"student": "x", "key": "k"}, files=_WORK),
    f"GET {_PAGE}/git": Row(ADMIN),
    f"POST {_PAGE}/git/retry": Row(ADMIN, "fetch.retry", {}),
    f"POST {_PAGE}/git/dismiss": Row(ADMIN, "fetch.dismiss", {}),
    f"POST {_PAGE}/schedules": Row(ADMIN, "schedule.add", {"at": "2030-01-02T09:00"}),
    f"POST {_PAGE}/schedules/<schedule_id>/remove": Row(ADMIN, "schedule.remove"),
    f"POST {_PAGE}/final-autograder": Row(ADMIN, "final_autograder.put", files={"file": _BUNDLE}),
    f"POST {_PAGE}/final-autograder/remove": Row(ADMIN, "final_autograder.remove"),
}

_MY_PAGE = "/me/<course>/<assignment>"
_AS_STUDENT = THE_STUDENT | {"viewing"}
_IN_PERSON = ENROLLED & SESSIONS  # a token makes and revokes no token

_STUDENT_PAGES = {
    "GET /static/student/<filename>": Row(ANYONE, ids={"filename": "student_css"}),
    "GET /me": Row(ANY_PERSON | {"viewing"}),
    f"GET {_MY_PAGE}": Row(ENROLLED | {"viewing"}),
    f"POST {_MY_PAGE}": Row(ENROLLED, body={"key": "k"}, files=_WORK),
    f"GET {_MY_PAGE}/<job_id>": Row(_AS_STUDENT),
    f"GET {_MY_PAGE}/<job_id>/events": Row(_AS_STUDENT),
    f"GET {_MY_PAGE}/<job_id>/files.zip": Row(_AS_STUDENT),
    f"POST {_MY_PAGE}/git": Row(ENROLLED, body={"key": "k", "ref": "main"}),
    f"GET {_MY_PAGE}/git/<fetch_id>": Row(_AS_STUDENT),
    "GET /me/tokens": Row(ANY_PERSON | {"viewing"}),
    "POST /me/tokens": Row(_IN_PERSON, "token.create", {"course": "cs1"}),
    "POST /me/tokens/<token_id>/revoke": Row(
        {"student_session"}, "token.revoke", ids={"token_id": "student_token_id"}
    ),
}

# The LMS of `cs1` shares no roster, so nothing calls it. No token stands in for a launch.
_LTI_API = "/api/v2/courses/<course>/lti"
_PLATFORM = {"kind": "moodle", "site": "https://lms.example.edu", "client_id": "other"}
_LTI = {
    "GET /lti/static/<filename>": Row(ANYONE, ids={"filename": "lti_filename"}),
    "GET /lti/jwks": Row(ANYONE),
    "GET /lti/canvas.json": Row(ANYONE),
    "GET /lti/login": Row(ANYONE, query="iss=https://lms.example.edu&client_id=c&login_hint=1"),
    "POST /lti/login": Row(ANYONE, query="iss=https://lms.example.edu&client_id=c&login_hint=1"),
    "POST /lti/launch": Row(ANYONE, status=403),
    "GET /lti/tie": Row(set()),
    "POST /lti/tie": Row(set(), body={"course": "cs1", "token": "{own_token}"}),
    "GET /lti/choose": Row(set()),
    "POST /lti/choose": Row(set()),
    "GET /api/v2/lti/tool": Row(OPERATOR),
    "POST /api/v2/lti/tool/key": Row(OPERATOR, "lti.replace_key"),
    "GET /api/v2/lti/platforms": Row(OPERATOR),
    "PUT /api/v2/lti/platforms/<platform>": Row(OPERATOR, "lti.register", _PLATFORM),
    "DELETE /api/v2/lti/platforms/<platform>": Row(OPERATOR, "lti.remove"),
    f"GET {_LTI_API}": Row(ADMIN),
    f"GET {_LTI_API}/scores": Row(ADMIN),
    f"POST {_LTI_API}/resend": Row(ADMIN, "lti.resend"),
    f"POST {_LTI_API}/unlink": Row(INSTRUCTOR, "lti.unlink", {"person": "{student}"}),
    f"DELETE {_LTI_API}/ties/<tie_id>": Row(INSTRUCTOR, "lti.untie"),
    f"POST {_LTI_API}/roster/preview": Row(ADMIN, status=409),
    f"POST {_LTI_API}/roster": Row(INSTRUCTOR, status=409),
    f"GET {_CS1}/lti": Row(ADMIN),
    f"POST {_CS1}/lti/resend": Row(ADMIN, "lti.resend"),
    f"POST {_CS1}/lti/ties/<tie_id>/untie": Row(INSTRUCTOR, "lti.untie"),
    f"GET {_CS1}/lti/roster": Row(ADMIN, status=409),
    f"POST {_CS1}/lti/roster": Row(INSTRUCTOR, status=409),
}

ROUTES = _OPEN | _V1 | _COURSES | _WORKERS | _MODELS | _ML_COMMONS | _DASHBOARD | _COURSE_PAGES
ROUTES |= _OWN_WORK
ROUTES |= _STUDENT_PAGES
ROUTES |= _LTI
