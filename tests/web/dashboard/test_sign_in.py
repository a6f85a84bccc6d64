import dataclasses

import pytest

from callboard.access import sessions, tokens
from callboard.common import limits
from callboard.protocol.scopes import Scope
from callboard.store import Store
from tests.support.api import CLUSTER_TOKEN, OPERATOR_TOKEN
from tests.support.dashboard import Visitor
from web.app import create_app
from web.context import Services
from web.sign_in.cookies import COOKIE


def is_signed_in(visitor):
    return visitor.http.get("/").status_code == 200


def with_cookie_of(visitor, app):
    other = Visitor(app)
    other.http.set_cookie(COOKIE, visitor.http.get_cookie(COOKIE).value)
    return other


def test_every_route_but_signing_in_sends_a_stranger_to_sign_in(app):
    open_to_all = ("dashboard.static", "dashboard.signin.")
    rules = [r for r in app.url_map.iter_rules() if r.endpoint.startswith("dashboard.")]
    assert len(rules) > 15

    for rule in (rule for rule in rules if not rule.endpoint.startswith(open_to_all)):
        path = rule.build(dict.fromkeys(rule.arguments, "stdout"))[1]
        reply = app.test_client().open(path, method="POST" if "POST" in rule.methods else "GET")
        assert (reply.status_code, reply.location.partition("?")[0]) == (303, "/sign-in"), path


def test_signing_in_leads_to_the_page_that_was_wanted(app):
    visitor = Visitor(app)
    form = visitor.http.get("/workers?status=dead").location

    assert visitor.sign_in(f" {OPERATOR_TOKEN}\n", form).location == "/workers?status=dead"


@pytest.mark.parametrize(
    "to", ["//other.test", "/\\other.test", "/%09/other.test", "http://x.test"]
)
def test_signing_in_never_leads_to_another_site(app, to):
    assert Visitor(app).sign_in(OPERATOR_TOKEN, f"/sign-in?to={to}").location == "/"


@pytest.mark.parametrize(
    ("token", "why"),
    [("wrong", "not known"), ("", "not known"), (CLUSTER_TOKEN, "needs the"), ("q", "needs the")],
)
def test_only_staff_sign_in(app, store, clock, token, why):
    tokens.grant(store, "q", Scope.QUERY, "cs1", now=clock())
    visitor = Visitor(app)

    assert why in visitor.sign_in(token).text
    assert not is_signed_in(visitor)


def test_the_cookie_is_new_hidden_from_scripts_and_no_token(app, store):
    visitor = Visitor(app)
    visitor.page("/sign-in")
    before = visitor.http.get_cookie(COOKIE).value

    visitor.sign_in(OPERATOR_TOKEN)

    cookie = visitor.http.get_cookie(COOKIE)
    assert (cookie.http_only, cookie.same_site) == (True, "Lax")
    assert cookie.value not in (before, OPERATOR_TOKEN)
    stored = str(list(store.sessions.find()))
    assert cookie.value not in stored
    assert OPERATOR_TOKEN not in stored


def test_any_web_process_knows_the_session_until_the_operators_token_changes(
    boss, store, dispatcher, clock
):
    changed = Store(store.db, dataclasses.replace(store.settings, token="new"))

    assert is_signed_in(with_cookie_of(boss, create_app(Services(store, dispatcher, clock))))
    assert not is_signed_in(with_cookie_of(boss, create_app(Services(changed, dispatcher, clock))))


def test_revoking_the_token_ends_the_session(staff, operator):
    assert is_signed_in(staff)
    (token,) = operator.get("/api/v2/tokens").json["items"]

    operator.delete(f"/api/v2/tokens/{token['id']}")

    assert not is_signed_in(staff)


def test_signing_out_ends_a_copy_of_the_cookie_too(app, boss):
    copy = with_cookie_of(boss, app)

    boss.post("/sign-out")

    assert not is_signed_in(copy)


def test_a_session_expires_and_is_swept(boss, store, clock):
    sessions.sweep(store, now=clock.advance(limits.SESSION_SECONDS - 1))
    assert is_signed_in(boss)

    clock.advance(1)
    assert not is_signed_in(boss)
    sessions.sweep(store, now=clock())
    assert store.sessions.count_documents({}) == 0


def test_a_form_that_is_not_this_sessions_does_nothing(app, boss, staff, board):
    board.join("w")
    sibling = {"Sec-Fetch-Site": "same-site"}

    replies = [
        boss.http.post("/workers/w/drain"),
        boss.post("/workers/w/drain", csrf="é"),
        boss.post("/workers/w/drain", csrf=staff.csrf()),
        boss.http.post("/workers/w/drain", data={"csrf": boss.csrf()}, headers=sibling),
        app.test_client().post("/sign-in", data={"token": OPERATOR_TOKEN}),
    ]

    assert [reply.status_code for reply in replies] == [403] * 5
    assert board.worker("w")["status"] == "active"


def test_the_cookie_does_not_open_the_api(boss):
    assert boss.http.get("/api/v2/workers").status_code == 401
