"""An LMS on loopback, built on lti1p3platform, with the checks that Canvas or Moodle add to it."""

import functools
import json
import threading
import time
from dataclasses import dataclass, field
from datetime import datetime
from urllib.parse import urlencode

import jwt
from flask import Flask, abort, jsonify, render_template_string, request
from jwcrypto.jwk import JWK
from lti1p3platform.exceptions import LineItemNotFoundException, LtiServiceException
from lti1p3platform.ltiplatform import LTI1P3PlatformConfAbstract
from lti1p3platform.membership import Context
from lti1p3platform.message_launch import LTIAdvantageMessageLaunchAbstract
from lti1p3platform.oidc_login import OIDCLoginAbstract
from lti1p3platform.registration import Registration
from lti1p3platform.request import Request
from lti1p3platform.response import generate_next_link
from lti1p3platform.score import UpdateScoreStatus
from lti1p3platform.service_connector import AssignmentsGradesService, NamesRoleProvisioningService
from werkzeug.serving import make_server

from callboard.common.ids import random_id

SPEC = "https://purl.imsglobal.org/spec"
CLAIM = f"{SPEC}/lti/claim"
VOCABULARY = "http://purl.imsglobal.org/vocab/lis/v2"
LEARNER = [f"{VOCABULARY}/membership#Learner"]
INSTRUCTOR = [f"{VOCABULARY}/membership#Instructor"]
TA = [*INSTRUCTOR, f"{VOCABULARY}/membership/Instructor#TeachingAssistant"]
DEPLOYMENT = "7:d1"
_PAGE = 2
_POSTING = """<form method="post" action="{{ launch_url }}">
<input type="hidden" name="id_token" value="{{ id_token }}">
<input type="hidden" name="state" value="{{ state }}"></form>
<script>document.forms[0].submit()</script>"""
_FRAMING = """<!doctype html><title>LMS</title><h1>Computing, in the LMS</h1>
<iframe title="Tool" src="{{ url }}" style="width: 95%; height: 480px"></iframe>"""


@functools.cache
def key_pair(name):
    key = JWK.generate(kty="RSA", size=2048)
    return key.export_to_pem().decode(), key.export_to_pem(True, None).decode()


@functools.cache
def _loaded(private):
    """Reading a private key takes far longer than signing with it."""
    return JWK.from_pem(private.encode()).get_op_key("sign")


class _Registration(Registration):
    def get_kid(self):
        return self.get_jwks()[0]["kid"]

    def platform_encode_and_sign(self, payload, expiration=None):
        now = int(self.now())
        claims = {"iat": now, "exp": now + expiration} | payload
        signer = _loaded(self.get_platform_private_key())
        return jwt.encode(claims, signer, "RS256", {"kid": self.get_kid()})

    @staticmethod
    def encode_and_sign(payload, private_key, headers=None, expiration=None):
        return Registration.encode_and_sign(payload, _loaded(private_key), headers, expiration)


class _Request(Request):
    def build_metadata(self, request):
        query = {
            name: int(it) if name in ("page", "limit") else it for name, it in request.args.items()
        }
        return {
            "method": request.method,
            "form_data": request.form.to_dict(),
            "get_data": query,
            "headers": request.headers,
            "json": request.get_json(force=True, silent=True),
        }


class _Login(OIDCLoginAbstract):
    def set_lti_message_hint(self, hint):
        self._lti_message_hint = hint

    def get_redirect(self, url):
        return url


class _Launch(LTIAdvantageMessageLaunchAbstract):
    def render_launch_form(self, launch_data, **_):
        return render_template_string(_POSTING, **launch_data)


@dataclass
class User:
    sub: str
    login: str
    roles: list
    email: str
    number: str = ""
    status: str = "Active"
    contexts: list = field(default_factory=lambda: ["c1"])


class _Gradebook(AssignmentsGradesService):
    find_lineitem = create_lineitem = update_lineitem = delete_lineitem = get_results = None

    def find_lineitems(self, page=1, **_):
        items = [it for it in self.platform_config.columns.values() if it["of"] == self.context]
        return _page_of(items, page)

    def update_score(self, line_item_id, score):
        return self.platform_config.take_score(self.context, line_item_id, score)


class _Roster(NamesRoleProvisioningService):
    def get_context_by_id(self):
        return Context(self.context, "CS", "Computing")

    def is_resource_link_valid(self, context_id, resource_link_id):
        return resource_link_id == context_id

    def get_member_data_page(self, page=1, rlid=None, **_):
        lms = self.platform_config
        users = [it for it in lms.users.values() if self.context in it.contexts]
        self.page = _page_of([lms.as_member(it, rlid) for it in users], page)
        return self.page


def _page_of(items, page):
    end = page * _PAGE
    return {"content": items[end - _PAGE : end], "has_next": len(items) > end}


class Lms(LTI1P3PlatformConfAbstract):
    """Use it in a `with` block. It is at `localhost`, which is another site than `127.0.0.1`."""

    def init_platform_config(self, tool_url, kind="canvas", clock=None, tool_keys=None):
        self.kind, self.tool_url, self.client_id = kind, tool_url, random_id()
        self.users, self.columns, self.links = {}, {}, {}
        self.cells, self.scores = {}, []  # what it holds, and all that it took
        self.calls = []
        self.down = False
        self.instead = {}  # by endpoint, a function that answers in its place
        self._asked = {}
        self._server = make_server("127.0.0.1", 0, self._app(), threaded=True)
        self.url = f"http://localhost:{self._server.port}"
        self.issuer = "https://canvas.instructure.com" if kind == "canvas" else self.url
        made = self._registration = _Registration().set_iss(self.issuer)
        made.now = (lambda: clock().timestamp()) if clock else time.time
        made.set_client_id(self.client_id).set_deployment_id(DEPLOYMENT)
        made.set_oidc_login_url(f"{tool_url}/lti/login").set_tool_key_set_url(
            f"{tool_url}/lti/jwks"
        )
        made.set_launch_url(f"{tool_url}/lti/launch").set_tool_key_set(tool_keys)
        made.set_deeplink_launch_url(made.get_launch_url())
        self.use_key("first")

    def get_registration_by_params(self, **_):
        return self._registration

    def __enter__(self):
        self._thread = threading.Thread(target=self._server.serve_forever, args=[0.01])
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._thread.join()

    @property
    def registration(self):
        """What the operator tells Callboard."""
        ids = {"client_id": self.client_id, "deployments": [DEPLOYMENT]}
        return {"kind": self.kind, "site": self.url, **ids}

    def use_key(self, name):
        public, private = key_pair(name)
        self._registration.set_platform_public_key(public).set_platform_private_key(private)

    def enrol(self, login, roles=LEARNER, **more):
        more = {"sub": str(100 + len(self.users)), "email": f"{login}@example.edu", **more}
        self.users[login] = User(login=login, roles=roles, **more)
        return self.users[login]

    def click(self, login, link=None, *, context="c1", choosing=False, claims=None):
        """The address to which the LMS sends a browser. `claims` replace those of the launch."""
        hint = random_id()
        self._asked[hint] = self.users[login], link, context, choosing, claims or {}
        begin = _Login(None, self)
        begin.set_lti_message_hint(hint)
        return begin.initiate_login(self.users[login].sub)

    def framing(self, *arguments, **options):
        return f"{self.url}/page?" + urlencode({"url": self.click(*arguments, **options)})

    def grade(self, login, link):
        """In the column's own points."""
        cell = self.cells.get((self.links[link]["column"], self.users[login].sub), {})
        if cell.get("gradingProgress") != "FullyGraded" or "scoreGiven" not in cell:
            return None
        out_of = self.columns[self.links[link]["column"]]["scoreMaximum"]
        return cell["scoreGiven"] * out_of / cell["scoreMaximum"]

    def add_link(self, item, context="c1"):
        number = str(len(self.links) + 1)
        query = "?type_id=3" if self.kind == "moodle" else ""
        url = f"{self.url}/courses/{context}/items/{number}{query}"
        self.columns[number] = {**item["lineItem"], "id": url, "of": context}
        self.links[item["title"]] = {**item, "column": number}

    def as_member(self, user, rlid):
        member = {"user_id": user.sub, "roles": user.roles, "status": user.status}
        member |= {"name": user.login.title(), "email": user.email}
        member["lis_person_sourcedid"] = user.number or None
        if self.kind == "moodle":
            short = [role.rpartition("#")[2] for role in user.roles]
            return member | {"ext_user_username": user.login, "roles": short}
        return member | ({"message": [{f"{CLAIM}/custom": {"login": user.login}}]} if rlid else {})

    def take_score(self, context, column, score):
        is_canvas = self.kind == "canvas"
        if column not in self.columns:
            raise LineItemNotFoundException
        needed = {"userId", "timestamp", "activityProgress", "gradingProgress"}
        if request.content_type != "application/vnd.ims.lis.v1.score+json" or needed - set(score):
            raise LtiServiceException("Incorrect score received", 400)
        if "scoreGiven" in score and (score["scoreGiven"] < 0 or not score.get("scoreMaximum")):
            raise LtiServiceException("ScoreGiven needs a maximum, and can't be negative", 422)
        students = [
            it for it in self.users.values() if it.roles == LEARNER and it.status == "Active"
        ]
        if score["userId"] not in [it.sub for it in students if context in it.contexts]:
            raise LtiServiceException("Not a student of the course", 422 if is_canvas else 400)
        if last := self.cells.get((column, score["userId"])):
            was, given = (
                datetime.fromisoformat(it["timestamp"]).timestamp() for it in (last, score)
            )
            if is_canvas and given < was:
                raise LtiServiceException("Timestamp before the last", 400)
            if not is_canvas and int(given) <= int(was):
                return UpdateScoreStatus.OLD_TIMESTAMP
        self.cells[column, score["userId"]] = score
        self.scores.append(score)
        return UpdateScoreStatus.SUCCESS

    def _app(self):
        app = Flask("lms")
        paths = ["/api/lti/authorize_redirect", "/login/oauth2/token", "/api/lti/security/jwks"]
        if self.kind == "moodle":
            paths = ["/mod/lti/auth.php", "/mod/lti/token.php", "/mod/lti/certs.php"]
        app.before_request(self._intercept)
        app.get(paths[0], endpoint="authorize")(self._authorize)
        app.post(paths[1], endpoint="token")(self._token)
        app.get(paths[2], endpoint="keys")(self.get_jwks)
        app.get("/page")(lambda: render_template_string(_FRAMING, url=request.args["url"]))
        app.post("/courses/<context>/chosen")(self._chosen)
        app.get("/courses/<context>/members", endpoint="members")(self._members)
        app.get("/courses/<context>/items", endpoint="items")(self._items)
        app.post("/courses/<context>/items/<column>/scores", endpoint="scores")(self.answer_score)
        return app

    def _intercept(self):
        self.calls.append(request.endpoint)
        if self.down:
            return "<h1>Down for maintenance</h1>", 503
        return self.instead.get(request.endpoint, lambda: None)()

    def _authorize(self):
        """Like Moodle, it answers each request for a launch once."""
        user, link, context, choosing, claims = self._asked.pop(request.args["lti_message_hint"])
        expected = {"scope": "openid", "response_type": "id_token", "response_mode": "form_post"}
        expected |= {"login_hint": user.sub, "redirect_uri": f"{self.tool_url}/lti/launch"}
        if not expected.items() <= request.args.to_dict().items():
            abort(400)
        launch, course = _Launch(_Request(request), self), f"{self.url}/courses/{context}"
        launch.set_user_data(user.sub, user.roles, user.login.title(), user.email)
        launch.set_launch_context_claim(context, context_title=f"Computing {context}")
        launch.set_resource_link_claim(link or context)
        item = self.links.get(link, {})
        column = self.columns.get(item.get("column"), {}).get("id")
        launch.set_ags(f"{course}/items", column, allow_creating_lineitems=False)
        launch.set_nrps(f"{course}/members")
        login = {"login": user.login} if self.kind == "canvas" else {}
        launch.set_custom_parameters_claim(login | item.get("custom", {}))
        launch.set_extra_claims({f"{CLAIM}/lis": {"person_sourcedid": user.number or None}})
        if self.kind == "moodle":
            launch.set_extra_claims({f"{CLAIM}/ext": {"user_username": user.login}})
        if choosing:
            launch.set_dl(f"{course}/chosen", extra_data="echo me")
            launch._deep_linking_launch_data |= claims
        launch.set_extra_claims(claims)
        return launch.lti_launch()

    def _token(self):
        said = jwt.decode(request.form["client_assertion"], options={"verify_signature": False})
        if (said["iss"], said["sub"], said["aud"]) != (*[self.client_id] * 2, request.base_url):
            return {"error": "invalid_client"}, 400
        return self.get_access_token(request.form.to_dict())

    def _chosen(self, context):
        items = self.validate_deeplinking_resp(request.form)
        said = self._jwt["body"]
        ours = (self.client_id, [self.issuer], DEPLOYMENT, "echo me")
        named = ("iss", "aud", f"{CLAIM}/deployment_id", f"{SPEC}/lti-dl/claim/data")
        if tuple(map(said.get, named)) != ours:
            abort(400)
        for item in items:
            self.add_link(item, context)
        return f"<p id=added>Added {len(items)}</p>"

    def _members(self, context):
        service = _Roster(_Request(request), self, request.base_url)
        service.context = context
        reply = service.handle_resp(service.handle_get_members)
        return _paged(reply, reply.result, reply.result and service.page["has_next"])

    def _gradebook(self, context):
        service = _Gradebook(_Request(request), self, request.base_url, None, False)
        service.context = context
        return service

    def _items(self, context):
        service = self._gradebook(context)
        reply = service.handle_resp(service.handle_get_lineitems)
        return _paged(reply, reply.result["content"], reply.result["has_next"])

    def answer_score(self, context, column):
        if self.kind == "moodle" and request.args.get("type_id") != "3":
            abort(403)
        service = self._gradebook(context)
        reply = service.handle_resp(service.handle_update_score, line_item_id=column)
        return ("" if reply.code == 200 else json.dumps({"message": reply.message})), reply.code


def _paged(reply, body, has_next):
    response = jsonify(body)
    response.status_code, response.content_type = reply.code, reply.media_type
    if has_next:
        query = request.args.to_dict() | {"page": int(request.args.get("page", 1)) + 1}
        response.headers["Link"] = generate_next_link(f"{request.base_url}?{urlencode(query)}")
    return response
