"""The client's types say of each reply what the OpenAPI document says."""

import collections.abc
import inspect
from types import NoneType, UnionType
from typing import (
    Any,
    NotRequired,
    TypedDict,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

import mongomock
import pytest

from callboard.client import Client
from callboard.client.jobs import ClaimedJob
from callboard.formats.autograders.feedback import StaffView, StudentView
from callboard.formats.autograders.spec import Overrides
from callboard.formats.submissions.records import Author, Submission
from callboard.protocol.room import Rerun
from callboard.protocol.stages import StageConfig
from callboard.protocol.worker_messages import HeartbeatReply, Welcome
from callboard.settings import Settings
from callboard.store import Store
from tests.support.doubles import RecordingDispatcher
from web.app import create_app
from web.context import Services

ASSIGNMENT = "/courses/{course}/assignments/{assignment}"
ROUTES = {
    "status": "get /status",
    "assignments.get": f"get {ASSIGNMENT}",
    "assignments.edit": f"patch {ASSIGNMENT}/policy",
    "assignments.extend": f"post {ASSIGNMENT}/extensions",
    "assignments.extensions": f"get {ASSIGNMENT}/extensions",
    "assignments.policy": f"get {ASSIGNMENT}/policy",
    "assignments.publish": f"post {ASSIGNMENT}/publish",
    "assignments.list": "get /courses/{course}/assignments",
    "assignments.put": f"put {ASSIGNMENT}",
    "audit.list": "get /audit",
    "courses.create": "post /courses",
    "courses.archive": "post /courses/{course}/archive",
    "courses.unarchive": "post /courses/{course}/unarchive",
    "courses.contents": "get /courses/{course}/contents",
    "courses.edit": "patch /courses/{course}",
    "courses.get": "get /courses/{course}",
    "courses.list": "get /courses",
    "grades.feedback": "get /jobs/{job_id}/feedback",
    "grades.adjust": f"post {ASSIGNMENT}/adjustments",
    "grades.adjustments": f"get {ASSIGNMENT}/adjustments",
    "grades.gradebook": "get /courses/{course}/gradebook",
    "grades.standing": f"get {ASSIGNMENT}/standing",
    "grades.tally": f"get {ASSIGNMENT}/tally",
    "grades.list": f"get {ASSIGNMENT}/grades",
    "grades.override": f"post {ASSIGNMENT}/overrides",
    "grades.overrides": f"get {ASSIGNMENT}/overrides",
    "grades.result": "get /jobs/{job_id}/result",
    "jobs.cancel": "post /jobs/{job_id}/cancel",
    "jobs.evidence": "get /jobs/{job_id}/evidence",
    "jobs.get": "get /jobs/{job_id}",
    "jobs.list": "get /runs/{run_id}/jobs",
    "jobs.log": "get /jobs/{job_id}/log",
    "jobs.recipe": "get /jobs/{job_id}/recipe",
    "me.ask_for_commit": f"post /me{ASSIGNMENT}/fetches",
    "me.fetches": f"get /me{ASSIGNMENT}/fetches",
    "me.wait_for_fetch": f"get /me{ASSIGNMENT}/fetches/{{fetch_id}}",
    "me.assignment": f"get /me{ASSIGNMENT}",
    "me.course": "get /me/courses/{course}",
    "me.courses": "get /me/courses",
    "me.submission": "get /me/submissions/{submission_id}",
    "me.submit": f"post /me{ASSIGNMENT}/submissions",
    "me.wait": "get /me/submissions/{submission_id}",
    "lti.load_roster": "post /courses/{course}/lti/roster",
    "lti.overview": "get /courses/{course}/lti",
    "lti.platforms": "get /lti/platforms",
    "lti.preview_roster": "post /courses/{course}/lti/roster/preview",
    "lti.register": "put /lti/platforms/{platform}",
    "lti.resend": "post /courses/{course}/lti/resend",
    "lti.scores": "get /courses/{course}/lti/scores",
    "lti.tool": "get /lti/tool",
    "models.add": "post /models/{name}/versions",
    "models.apply": "post /models/{name}/apply",
    "models.configure": "post /models/{name}/configure",
    "models.deploy": "post /models/{name}/deploy",
    "models.get": "get /models/{name}",
    "models.history": "get /models/{name}/history",
    "models.list": "get /models",
    "models.logs": "get /models/{name}/logs",
    "models.predict": "post /models/{name}/predict",
    "models.promote": "post /models/{name}/promote",
    "models.rollback": "post /models/{name}/rollback",
    "models.scale": "post /models/{name}/scale",
    "models.stranded_by": "get /workers/{worker_id}/stranded-models",
    "models.traffic": "get /models/{name}/traffic",
    "models.undeploy": "post /models/{name}/undeploy",
    "models.wait": "get /models/{name}",
    "regrades.changes": "get /runs/{run_id}/changes",
    "regrades.preview": "post /regrades/preview",
    "regrades.start": "post /regrades",
    "roster.add": "post /courses/{course}/roster",
    "roster.drop": "post /courses/{course}/roster/drop",
    "roster.link": "post /courses/{course}/roster/links",
    "roster.list": "get /courses/{course}/roster",
    "roster.load": "put /courses/{course}/roster",
    "roster.preview": "post /courses/{course}/roster/preview",
    "runs.cancel": "post /runs/{run_id}/cancel",
    "runs.get": "get /runs/{run_id}",
    "runs.list": "get /runs",
    "runs.submit": f"post {ASSIGNMENT}/runs",
    "runs.wait": "get /runs/{run_id}",
    "fetches.dismiss": f"post {ASSIGNMENT}/fetches/dismiss",
    "fetches.retry": f"post {ASSIGNMENT}/fetches/retry",
    "fetches.list": f"get {ASSIGNMENT}/fetches",
    "schedules.add": f"post {ASSIGNMENT}/schedules",
    "schedules.list": f"get {ASSIGNMENT}/schedules",
    "schedules.put_final_autograder": f"put {ASSIGNMENT}/final-autograder",
    "schedules.remove_final_autograder": f"delete {ASSIGNMENT}/final-autograder",
    "submissions.check": f"post {ASSIGNMENT}/check",
    "submissions.history": f"get {ASSIGNMENT}/submissions",
    "submissions.last_check": f"get {ASSIGNMENT}/check",
    "submissions.put_autograder": f"put {ASSIGNMENT}/autograder",
    "submissions.put_solution": f"put {ASSIGNMENT}/solution",
    "submissions.remove_solution": f"delete {ASSIGNMENT}/solution",
    "submissions.soundness": f"get {ASSIGNMENT}/soundness",
    "submissions.submit": f"post {ASSIGNMENT}/submissions",
    "submissions.submit_class": f"post {ASSIGNMENT}/classes",
    "submissions.upload": "post /courses/{course}/files",
    "tokens.create": "post /tokens",
    "tokens.list": "get /tokens",
    "webhooks.add": "post /courses/{course}/webhooks",
    "webhooks.deliveries": "get /webhooks/{webhook_id}/deliveries",
    "webhooks.list": "get /webhooks",
    "workers.drain": "post /workers/{worker_id}/drain",
    "workers.get": "get /workers/{worker_id}",
    "workers.invite": "post /invites",
    "workers.invites": "get /invites",
    "workers.list": "get /workers",
    "workers.resume": "post /workers/{worker_id}/resume",
}
STREAMS = {"jobs.follow"}  # its reply is not JSON

# Replies always have these schemas' keys, but the document does not mark them all as required:
# requests share the first four, and may leave keys out.
UNMARKED = {"Autoscaling", "File", "Student", "Submission"}
UNMARKED |= {"AddedVersion", "Event", "Failure", "Model", "Placement", "Replica", "Undeployed"}
UNMARKED |= {"Version"}

BASIC = {bool: "boolean", int: "integer", float: "number", str: "string"}
# The client imports these only for type checkers.
QUOTED = {
    it.__name__: it
    for it in (Author, Overrides, Rerun, StaffView, StageConfig, StudentView, Submission)
}


@pytest.fixture(scope="module")
def document():
    store = Store(mongomock.MongoClient()["unused"], Settings())
    app = create_app(Services(store, RecordingDispatcher()))
    return app.test_client().get("/api/v2/openapi.json").json


def reply_types():
    client = Client("http://unused", "unused")
    parts = {f"{name}.": part for name, part in vars(client).items() if name[0] != "_"}
    found = {
        prefix + name: get_type_hints(method, localns=QUOTED)["return"]
        for prefix, part in {"": client, **parts}.items()
        for name, method in inspect.getmembers(part, inspect.ismethod)
        if name[0] != "_"
    }
    return {name: kind for name, kind in found.items() if kind is not NoneType}


def reply_schema(document, route):
    method, path = route.split()
    replies = document["paths"][f"/api/v2{path}"][method]["responses"]
    (success,) = (reply for status, reply in replies.items() if status.startswith("2"))
    return success["content"]["application/json"]["schema"]


def resolved(document, schema):
    """The schema's name, its body, and whether it allows null."""
    options = schema.get("anyOf") or schema.get("allOf") or [schema]
    kinds = [kind for it in (schema, *options) for kind in types_of(it)]
    name = options[0].get("$ref", "").rpartition("/")[2]
    body = document["components"]["schemas"][name] if name else options[0]
    return name, body, "null" in kinds or any(it.get("nullable") for it in (schema, *options))


def types_of(schema):
    kinds = schema.get("type") or list({BASIC[type(word)] for word in schema.get("enum", [])})
    return [kinds] if isinstance(kinds, str) else kinds


def differences(document, kind, schema, at="reply"):
    name, schema, nullable = resolved(document, schema)
    described = [it for it in types_of(schema) if it != "null"]
    if kind is Any:
        yield from [f"{at} is untyped"] if described else []
        return
    options = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    if nullable != (NoneType in options):
        yield f"{at} {'may' if nullable else 'may not'} be null"
    (kind,) = (it for it in options if it is not NoneType)
    base = get_origin(kind) or kind
    expected = next(
        word
        for python, word in {**BASIC, list: "array", dict: "object"}.items()
        if issubclass(base, python)
    )
    if described != [expected]:
        yield f"{at} is {described}, not {expected}"
    elif base is list:
        yield from differences(document, get_args(kind)[0], schema["items"], f"{at}[]")
    elif "properties" in schema and is_typeddict(kind):
        yield from key_differences(document, kind, name, schema, at)
    elif "properties" in schema:
        yield f"{at} is untyped"
    elif base is dict and (values := schema.get("additionalProperties")):
        yield from differences(document, get_args(kind)[1], values, f"{at}.*")


def key_differences(document, kind, name, schema, at):
    ours, theirs = get_type_hints(kind, localns=QUOTED), schema["properties"]
    required = theirs if name in UNMARKED else schema.get("required", [])
    yield from (f"{at}.{key} is on one side only" for key in sorted(ours.keys() ^ theirs.keys()))
    for key in ours.keys() & theirs.keys():
        if (key in kind.__required_keys__) != (key in required):
            yield f"{at}.{key} is {'required' if key in required else 'optional'}"
        yield from differences(document, ours[key], theirs[key], f"{at}.{key}")


def test_every_method_with_a_reply_is_checked():
    assert reply_types().keys() == ROUTES.keys() | STREAMS


@pytest.mark.parametrize("method", ROUTES)
def test_a_method_gives_what_its_route_describes(document, method):
    kind, schema = reply_types()[method], reply_schema(document, ROUTES[method])
    if get_origin(kind) in (list, collections.abc.Iterator):  # a page's items
        kind, schema = list[get_args(kind)], resolved(document, schema)[1]["properties"]["items"]
    elif get_origin(kind) is collections.abc.Sequence:  # the replies of several calls
        (kind,) = get_args(kind)

    assert list(differences(document, kind, schema)) == []


class Claim(TypedDict):
    job: ClaimedJob | None


@pytest.mark.parametrize(
    ("action", "kind"), [("register", Welcome), ("heartbeat", HeartbeatReply), ("claim", Claim)]
)
def test_a_worker_expects_what_its_routes_describe(document, action, kind):
    schema = reply_schema(document, f"post /workers/{{worker_id}}/{action}")

    assert list(differences(document, kind, schema)) == []


@pytest.mark.parametrize(
    ("wrong", "found"),
    [
        ({"colour": str}, "reply.colour is on one side only"),
        ({"pool": None}, "reply.pool is on one side only"),
        ({"pool": NotRequired[str]}, "reply.pool is required"),
        ({"slots": int}, "reply.slots may be null"),
        ({"pool": str | None}, "reply.pool may not be null"),
        ({"interval": int}, "reply.interval is ['number'], not integer"),
        ({"revoked": list[int]}, "reply.revoked[] is ['string'], not integer"),
        ({"replicas": list[dict[str, Any]]}, "reply.replicas[] is untyped"),
    ],
)
def test_each_kind_of_difference_is_found(document, wrong, found):
    keys = get_type_hints(HeartbeatReply) | wrong
    kind = TypedDict("kind", {key: hint for key, hint in keys.items() if hint})
    schema = reply_schema(document, "post /workers/{worker_id}/heartbeat")

    assert list(differences(document, kind, schema)) == [found]
