"""An app with one of everything that a route can name, and a caller with each kind of token."""

import copy
import io
import json
import re
import socket
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import mongomock
from wsproto import ConnectionType, WSConnection, events

import web.dashboard
from callboard.access import links
from callboard.common import limits
from callboard.common.ids import digest
from callboard.courses import roster
from callboard.grading import confirming, grades
from callboard.models import catalog
from callboard.protocol.scopes import COURSE_SCOPES, Scope
from callboard.settings import Settings
from callboard.store import Store
from tests.support import classes, deploying
from tests.support.api import CLUSTER_TOKEN, OPERATOR_TOKEN, client_with
from tests.support.doubles import FakeClock, RecordingDispatcher
from tests.support.grading import STAGE
from tests.support.launching import give_key, tie_without_services
from tests.support.routes import ANYONE, GRADEBOOK, SESSIONS
from web.app import create_app
from web.context import Services
from web.sign_in import cookies, forms

STUDENT = "ada-of-cs1"
_POLICY_VIOLATION = 1008
# The course, id and role of each; the caller that holds their token, and the one that signed in.
_PEOPLE = [
    ("cs1", STUDENT, "student", "student", "student_session"),
    ("cs1", "bob", "student", "classmate", "classmate_session"),
    ("cs1", "dee", "student", "dropped", "dropped_session"),
    ("cs1", "the-ta", "ta", "ta_token", "ta"),
    ("cs1", "the-instructor", "instructor", None, "instructor"),
    ("cs2", "the-other_ta", "ta", "other_ta_token", "other_ta"),
]
# Only stored: nothing here runs control, which would call it.
_SITE = "https://lms.example.edu"
_PLAIN_IDS = {
    "course": "cs1",
    "assignment": "hw",
    "pipeline": "pipeline",
    "student": STUDENT,
    "worker_id": "w",
    "grader": "grader",
    "unused": "unused",
    "machine": "machine",
    "name": "served",
    "idle_model": "idle",
    "canary_model": "tried",
    "version": "3",
    "hook_url": f"{_SITE}/hook",
    "model_url": f"{_SITE}/model.zip",
    "scope": "all",
    "stream": "stdout",
    "path": "swagger-ui.css",
    "filename": next((Path(web.dashboard.__file__).parent / "static").glob("*.css")).name,
    "student_css": "student.css",
    "rest": "connectors",
    "part": "models",
    "ids": "served",
    "node_ids": "w",
    "names": "ml_model_count",
    "algorithm": "text_embedding",
    "number": "0",
}


class Reply(NamedTuple):
    status: int
    text: str


def key_of(method, rule):
    return f"{method} " + re.sub(r"<[^>]*:", "<", rule.rule)


class Campus:
    def __init__(self):
        settings = Settings(
            token=OPERATOR_TOKEN,
            cluster_token=CLUSTER_TOKEN,
            broker_url="redis://broker",
            webhook_hosts="lms.example.edu",
            model_sources=_SITE,
            git_sources=_SITE,
            public_url=_SITE,
        )
        self.store = Store(mongomock.MongoClient(tz_aware=True)["callboard"], settings)
        self._clock = FakeClock()
        self.app = create_app(Services(self.store, RecordingDispatcher(), self._clock))
        self.rules = {
            key_of(method, rule): rule
            for rule in self.app.url_map.iter_rules()
            for method in rule.methods - {"HEAD", "OPTIONS"}
        }
        self.ids = dict(_PLAIN_IDS)
        self._operator = client_with(self.app, OPERATOR_TOKEN)
        self._cluster = client_with(self.app, CLUSTER_TOKEN)
        for step in (self._courses, self._worker, self._jobs, self._models, self._sessions):
            step()
        self._lms()
        self._start = self._records()

    def changed(self):
        return self._records() != self._start

    def reset(self):
        records = self._records()
        self.store.sign_in_counts.delete_many({})
        for name in {*records, *self._start}:
            if records.get(name) != (start := self._start.get(name, [])):
                self.store.db[name].delete_many({})
                for record in start:
                    self.store.db[name].insert_one(copy.deepcopy(record))

    def is_page(self, key):
        return self.rules[key].endpoint.startswith(("dashboard.", "student.", "lti."))

    def callers(self, key):
        return ANYONE if self.is_page(key) else ANYONE - SESSIONS

    def call(self, caller, key, row, **other_ids):
        """As the caller's own client would: with a token, or on the dashboard with a cookie."""
        token = self.tokens.get(caller)
        ids = self.ids | {name: self.ids[to] for name, to in (row.ids or {}).items()} | other_ids
        ids["own_token"] = token or ""
        method, route = key.split()
        url = re.sub(r"<(\w+)>", lambda found: ids[found[1]], route) + "?" + row.query.format(**ids)
        body = row.body
        if isinstance(body, dict):
            body = re.sub(r"\{(\w+)\}", lambda found: ids[found[1]], json.dumps(body))
        client = client_with(self.app, token)
        if self.rules[key].websocket:
            return _handshake(client, url)
        client.set_cookie(cookies.COOKIE, caller)
        if self.is_page(key):
            body = {**json.loads(body or "{}"), "csrf": forms.csrf_for(caller)}
            for field, (name, content) in (row.files or {}).items():
                body[field] = io.BytesIO(content), name
        with client.open(url, method=method, data=body) as reply:
            # The dashboard's refusal is to ask for a sign-in, and to do nothing.
            turned_away = "/sign-in" in (reply.location or "") and not self.changed()
            return Reply(401 if turned_away else reply.status_code, reply.data.decode("latin-1"))

    def _records(self):
        """Without `meta`, where pages keep their counts for a moment, and those of sign-ins."""
        names = set(self.store.db.list_collection_names()) - {
            self.store.meta.name,
            "sign_in_counts",
        }
        return {name: found for name in names if (found := list(self.store.db[name].find()))}

    def _post(self, path, body=None, *, client=None, **options):
        self._clock.advance(0.001)
        reply = (client or self._operator).post(path, json=body, **options)
        assert reply.status_code < 300, reply.text
        return reply.json if reply.data else None

    def _courses(self):
        self.tokens = {"nobody": None}
        for course in ("cs1", "cs2"):
            self.tokens["outsider"] = self._post("/api/v2/courses", {"name": course})["token"]
            assignments = f"/api/v2/courses/{course}/assignments"
            autograder = classes.zipped(classes.SHELL_AUTOGRADER)
            self._operator.put(f"{assignments}/hw/autograder", data=autograder)
            self._operator.put(f"{assignments}/pipeline", json={"student_pipeline": [STAGE]})
        for scope in sorted(set(Scope) - {Scope.STUDENT}):
            course = "cs1" if scope in COURSE_SCOPES else None
            made = self._post("/api/v2/tokens", {"scope": scope, "course": course})
            self.tokens[scope.value] = made["token"]
        revoked = self._post("/api/v2/tokens", {"scope": "operator"})
        self._operator.delete(f"/api/v2/tokens/{revoked['id']}")
        self.tokens["revoked"] = revoked["token"]
        spare = self._post("/api/v2/tokens", {"scope": "query", "course": "cs1"})
        self.ids["token_id"] = spare["id"]
        self._post("/api/v2/courses/cs1/roster", {"id": "grace", "role": "ta"})
        self._people()
        schedules = "/api/v2/courses/cs1/assignments/hw/schedules"
        self.ids["schedule_id"] = self._post(schedules, {"at": "2030-01-01"})["id"]
        hook = {"url": self.ids["hook_url"]}
        self.ids["webhook_id"] = self._post("/api/v2/courses/cs1/webhooks", hook)["id"]

    def _people(self):
        for other in ("cy", "x"):
            self._post("/api/v2/courses/cs1/roster", {"id": other})
        for course, person, role, holder, _ in _PEOPLE:
            self._post(f"/api/v2/courses/{course}/roster", {"id": person, "role": role})
            if holder:
                theirs = {"scope": "student", "course": course, "student": person}
                made = self._post("/api/v2/tokens", theirs)
                self.tokens[holder], self.ids[f"{holder}_token_id"] = made["token"], made["id"]
        self._post("/api/v2/courses/cs1/roster/drop", {"ids": ["dee"]})
        cy = roster.get(self.store, "cs1", "cy")
        self.ids["link"] = links.make(self.store, [cy], _SITE, now=self._clock())[0].url

    def _lms(self):
        give_key(self.store)
        for name, client in (("campus", "c"), ("spare", "s")):
            body = {"kind": "moodle", "site": _SITE, "client_id": client}
            self._operator.put(f"/api/v2/lti/platforms/{name}", json=body)
        self.ids |= {"platform": "spare", "lti_filename": "lti.css"}
        self.ids["tie_id"] = tie_without_services(self.store, "campus", "cs1", self._clock())

    def _worker(self):
        offer = {"hostname": "h", "slots": 4, "abilities": ["bubblewrap", "files"]}
        welcome = self._as_worker("register", **offer, memory_bytes=limits.GIB)
        self.ids["incarnation"] = welcome["incarnation"]
        self._post("/api/v1/worker/grader", {"hostname": "h"}, client=self._cluster)
        invite = self._post("/api/v2/invites", {"uses": 2})
        self.ids["invite_id"], self.tokens["machine"] = invite["id"], digest("machine")
        enrolment = {"code": invite["line"].split()[-1], "credential": self.tokens["machine"]}
        self._post("/api/v2/workers/machine/enrol", enrolment)

    def _as_worker(self, action, **body):
        body["incarnation"] = self.ids.get("incarnation")
        return self._post(f"/api/v2/workers/w/{action}", body, client=self._cluster)

    def _jobs(self):
        homework = "/api/v2/courses/cs1/assignments/hw"

        def upload(student):
            query = {"student": student, "filename": "answer.sh"}
            return self._post(f"{homework}/submissions", query_string=query, data=b"echo 1")

        def grade():
            job = self._as_worker("claim")["job"]
            report = {"lease": job["lease"], "status": "graded", "stdout": STUDENT}
            report["grade"] = {"score": 1}
            self._post(f"/api/v2/jobs/{job['id']}/report", report, client=self._cluster)
            self.ids.setdefault("ended_lease", job["lease"])
            return job["submission"]["file"]["id"]

        graded = upload(STUDENT)
        self.ids |= {"job_id": graded["id"], "run_id": graded["run"], "file_id": grade()}
        self.ids["regrade"] = self._post("/api/v2/regrades", {"runs": [graded["run"]]})["id"]
        grade()
        self._post(f"{homework}/overrides", {"student": STUDENT, "score": 2, "reason": "appeal"})
        running = upload("bob")
        self.ids |= {"running_job": running["id"], "running_run": running["run"]}
        self.ids["lease"] = self._as_worker("claim")["job"]["lease"]
        self.ids["queued_job"] = upload("cy")["id"]
        download = classes.zipped({f"{STUDENT}/answer.sh": "echo 1", "bob/answer.sh": "echo 2"})
        self.ids["download"] = self._post("/api/v2/courses/cs1/files", data=download)["id"]
        self.ids["table"] = self._post("/api/v2/courses/cs1/files", data=GRADEBOOK)["id"]
        self._post(f"{homework}/check")
        self._operator.patch(f"{homework}/policy", json={"repository": f"{_SITE}/{{student}}.git"})
        own = client_with(self.app, self.tokens["student"])
        asked = self._post("/api/v2/me/courses/cs1/assignments/hw/fetches", {}, client=own)
        self.ids["fetch_id"] = asked["id"]
        matches = self._post(f"{homework}/matches", {"download": self.ids["download"]})["items"]
        self.ids["seen_matches"] = confirming.of_matches(self.store, "cs1", matches)
        self.ids["seen_grade"] = confirming.of_grade(
            grades.line_of(self.store, "cs1", "hw", STUDENT)
        )

    def _models(self):
        """`served` had version 1 deployed, has 2 now, and 3 is spare. `tried` has a canary."""
        ml = "/_plugins/_ml"
        self._post("/api/v2/models/idle/versions", data=deploying.zipped())
        for _ in range(2):
            self._post("/api/v2/models/served/versions", data=deploying.zipped())
            begun = self._post(f"{ml}/models/served/_deploy", {"node_ids": ["w"]})
            self.ids["task_id"] = begun["task_id"]
            self._load_replicas()
        for options in ({}, {"canary": 10}):
            self._post("/api/v2/models/tried/versions", data=deploying.zipped())
            self._post("/api/v2/models/tried/deploy", options)
            self._load_replicas()
        self._post("/api/v2/models/served/versions", data=deploying.zipped())
        group = self._post(f"{ml}/model_groups/_register", {"name": "group"})
        meta = {"name": "a", "model_format": "ONNX", "model_content_hash_value": "0" * 64}
        arriving = self._post(f"{ml}/models/meta", {**meta, "total_chunks": 2})
        self.ids |= {"group_id": group["model_group_id"], "arriving_model": arriving["model_id"]}
        self._operator.get(f"{ml}/tasks/{self.ids['task_id']}")  # which records how it ended

    def _load_replicas(self):
        for _ in range(4):
            replicas = [r for model in catalog.deployed(self.store) for r in model.live_replicas]
            held = [{"id": replica.id, "state": "ready"} for replica in replicas]
            self._as_worker("heartbeat", replicas=held, leases=[self.ids["lease"]])

    def _sessions(self):
        """Even for tokens that can't sign in, so that each page's own check is tried."""
        held = {caller: {"token_hash": digest(it)} for caller, it in self.tokens.items() if it}
        held |= {caller: {"people": [f"{course}/{it}"]} for course, it, *_, caller in _PEOPLE}
        held["viewing"] = held["admin"] | {"viewing": f"cs1/{STUDENT}"}
        until = self._clock() + timedelta(days=1)
        for caller, session in held.items():
            self.store.sessions.insert_one({"_id": digest(caller), "expires_at": until, **session})


def _handshake(client, url):
    """Open a WebSocket and say nothing. A refusal is a close frame."""
    protocol = WSConnection(ConnectionType.CLIENT)
    lines = protocol.send(events.Request(host="localhost", target=url)).decode().splitlines()
    headers = dict(line.split(": ") for line in lines[1:] if line)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.shutdown(socket.SHUT_WR)
        with suppress(StopIteration):
            client.get(url, headers=headers, environ_base={"gunicorn.socket": theirs})
        theirs.close()
        protocol.receive_data(b"".join(iter(lambda: ours.recv(65536), b"")))
    accepted, *rest = protocol.events()
    assert isinstance(accepted, events.AcceptConnection)
    return Reply(401 if any(each.code == _POLICY_VIOLATION for each in rest) else 101, "")
