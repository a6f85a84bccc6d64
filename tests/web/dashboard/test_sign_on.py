"""OpenID Connect, against oidc-provider-mock."""

import dataclasses
import socket
import subprocess
import sys
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from callboard.access import courses, sessions
from callboard.cli.doctor_checks import _sign_on
from callboard.common import limits
from callboard.common.errors import Invalid, Unauthorized
from callboard.courses import roster_edits
from callboard.protocol.scopes import Scope
from callboard.settings import Settings
from tests.support.dashboard import Visitor
from tests.support.sign_on import running_provider
from web.sign_in.cookies import COOKIE

ADA = "ada@example.edu"


@pytest.fixture(scope="module")
def _provider():
    with running_provider() as provider:
        yield provider


@pytest.fixture
def provider(_provider):
    _provider.behave()
    _provider.knows("u1", email=ADA, email_verified=True)
    return _provider


@pytest.fixture
def settings(settings, provider):
    return dataclasses.replace(settings, **provider.register("http://localhost"))


@pytest.fixture(autouse=True)
def enrol(store, clock):
    for course in ("cs1", "cs2"):
        courses.add(store, course, now=clock())

    def enrol(course, person, **details):
        roster_edits.add(store, course, person, details, now=clock())

    enrol("cs1", "ada", email="Ada@Example.edu")
    return enrol


class Person(Visitor):
    def __init__(self, app, provider, store, clock):
        super().__init__(app)
        self._provider, self._store, self._clock = provider, store, clock

    def leave(self, subject="u1", query=""):
        """The address at which the provider sends them back."""
        return self._provider.answer(self.http.get(f"/sign-in/oidc{query}").location, sub=subject)

    def sign_on(self, subject="u1", query=""):
        return self.http.get(self.leave(subject, query))

    @property
    def caller(self):
        secret = self.http.get_cookie(COOKIE).value
        return sessions.identify_anyone(self._store, secret, now=self._clock())

    @property
    def enrolments(self):
        try:
            return [each["_id"] for each in self.caller.people]
        except Unauthorized:
            return []


@pytest.fixture
def someone(app, provider, store, clock):
    return lambda: Person(app, provider, store, clock)


@pytest.fixture
def ada(someone):
    return someone()


def change(store, **settings):
    store.settings = dataclasses.replace(store.settings, **settings)


def test_a_student_lands_on_their_page_or_the_one_they_wanted(ada):
    assert ada.page("/sign-in?to=/me/x").select_one("a.primary")["href"] == "/sign-in/oidc?to=/me/x"
    assert ada.sign_on().location == "/me"
    assert ada.enrolments == ["cs1/ada"]
    assert ada.sign_on(query="?to=/me/cs1/é").location == "/me/cs1/%C3%A9"
    assert ada.sign_on(query="?to=//other.test").location == "/me"


def test_one_sign_in_reaches_each_course_in_its_own_role_and_is_named_in_the_audit(
    ada, enrol, store
):
    enrol("cs2", "alove", email=ADA, role="instructor")

    assert ada.sign_on().location == "/"
    assert ada.enrolments == ["cs1/ada", "cs2/alove"]
    assert ada.post("/courses/cs1/settings", slip_days=9).status_code == 403
    assert ada.post("/courses/cs2/settings", slip_days=9).status_code == 303
    assert [(it["who"], it["person"]) for it in store.audit.find()] == [("alove", "cs2/alove")]


@pytest.mark.parametrize(
    ("claims", "why"),
    [
        ({"email": ADA}, "no verified address"),
        ({"email": ADA, "email_verified": False}, "no verified address"),
        ({"email": "zed@example.edu", "email_verified": True}, "on no course"),
        (
            {"email": "\N{FULLWIDTH LATIN SMALL LETTER A}da@example.edu", "email_verified": True},
            "on no course",
        ),
        ({"email": "old@example.edu", "email_verified": True}, "on no course"),
        ({"preferred_username": "ada"}, "no verified address"),
    ],
)
def test_only_what_the_provider_vouches_for_links_and_never_an_alias(
    ada, provider, enrol, claims, why
):
    enrol("cs1", "ada", aliases=["old@example.edu"])
    provider.knows("u2", **claims)

    reply = ada.sign_on("u2")

    assert (reply.status_code, ada.enrolments) == (403, [])
    assert why in reply.text


def test_the_claim_that_the_operator_names_takes_the_place_of_the_address(ada, provider, store):
    change(store, oidc_claim="preferred_username")
    assert ada.sign_on().status_code == 403

    provider.knows("u1", preferred_username="ADA")
    ada.sign_on()
    assert ada.enrolments == ["cs1/ada"]


def test_claims_that_the_id_token_lacks_are_asked_for(ada, provider):
    provider.sign_with(0, kid="a")
    provider.claims = {"email": None, "email_verified": None}

    ada.sign_on()

    assert ada.enrolments == ["cs1/ada"]


def test_once_linked_the_account_counts_and_not_the_address(someone, provider):
    someone().sign_on()
    provider.knows("u1", email="married@example.edu", email_verified=True)
    provider.knows("heir", email=ADA, email_verified=True)
    ada, heir = someone(), someone()

    ada.sign_on()

    assert "for another account" in heir.sign_on("heir").text
    assert (ada.enrolments, heir.enrolments) == (["cs1/ada"], [])


def test_mending_a_wrong_address_signs_its_owner_out_and_lets_the_right_one_in(
    someone, provider, enrol
):
    wrong, right = someone(), someone()
    wrong.sign_on()
    provider.knows("u3", email="ada2@example.edu", email_verified=True)

    enrol("cs1", "ada", email="ada2@example.edu")
    right.sign_on("u3")

    assert (wrong.enrolments, right.enrolments) == ([], ["cs1/ada"])


def test_an_address_that_two_people_of_a_course_have_links_neither(ada, store, enrol):
    enrol("cs1", "twin", email="twin@example.edu")
    store.enrolments.update_one({"id": "twin"}, {"$set": {"email": ADA, "keys": [ADA]}})

    assert "twice" in ada.sign_on().text
    assert ada.enrolments == []


def test_what_staff_write_in_their_own_roster_opens_no_other_course(ada, provider, enrol):
    enrol("cs1", "prof", email="prof@example.edu", role="instructor")
    enrol("cs2", "prof", email="eve@example.edu", aliases=["prof@example.edu"], role="instructor")
    provider.knows("eve", email="eve@example.edu", email_verified=True)

    ada.sign_on("eve")

    assert ada.enrolments == ["cs2/prof"]
    assert not ada.caller.may(Scope.ADMIN, "cs1")


def test_a_dropped_student_is_out_at_once_and_stays_out(ada, store, clock):
    ada.sign_on()
    roster_edits.drop(store, "cs1", ["ada"], now=clock())

    assert ada.enrolments == []
    assert "on no course" in ada.sign_on().text


def test_an_answer_is_good_once_and_only_in_the_browser_that_asked(someone):
    ada, other, cookieless = someone(), someone(), someone()
    other.page("/sign-in")
    back = ada.leave()

    assert "another browser" in other.http.get(back).text
    assert "another browser" in cookieless.http.get(back).text
    assert ada.http.get(back).status_code == 303
    assert "or is over" in ada.http.get(back).text


def test_anothers_code_is_no_good_under_ones_own_state(someone):
    ada, other = someone(), someone()
    (code,) = parse_qs(urlsplit(ada.leave()).query)["code"]
    (state,) = parse_qs(urlsplit(other.http.get("/sign-in/oidc").location).query)["state"]

    reply = other.http.get("/sign-in/oidc/callback", query_string={"code": code, "state": state})

    assert (reply.status_code, other.enrolments) == (403, [])


def test_a_late_answer_and_a_refusal_are_explained(ada, provider, clock):
    back = ada.leave()
    assert "access_denied" in ada.http.get(back.replace("code=", "error=access_denied&x=")).text
    clock.advance(limits.SIGN_ON_SECONDS)
    assert "took too long" in ada.http.get(back).text


@pytest.mark.parametrize(
    "claims",
    [
        {"nonce": "another"},
        {"nonce": None},
        {"aud": "another-client"},
        {"azp": "another-client"},
        {"iss": "https://other.example.edu"},
        {"exp": int(time.time()) - 600},
    ],
    ids=lambda claims: next(iter(claims)),
)
def test_an_id_token_that_is_not_for_this_sign_in_is_refused(ada, provider, claims):
    provider.sign_with(0, kid="a")
    provider.claims = claims

    assert "did not confirm" in ada.sign_on().text
    assert ada.enrolments == []


@pytest.mark.parametrize("kid", ["a", "b"])
def test_a_new_key_is_trusted_once_the_provider_publishes_it(ada, provider, kid):
    provider.sign_with(0, kid="a")
    assert ada.sign_on().status_code == 303

    provider.sign_with(1, kid=kid, published=False)
    assert ada.sign_on().status_code == 403

    provider.sign_with(1, kid=kid)
    assert ada.sign_on().status_code == 303


def test_a_silent_provider_times_out_and_doctor_says_so(ada, store, monkeypatch):
    assert _sign_on(store.settings).verdict == "ok"
    monkeypatch.setattr(limits, "SIGN_ON_CALL_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        change(store, oidc_issuer=f"http://127.0.0.1:{silent.getsockname()[1]}")

        assert "can't be reached" in ada.page("/sign-in/oidc", 503).get_text()
        assert "timed out" in _sign_on(store.settings).found


def test_failed_returns_are_limited(ada):
    ada.page("/sign-in")
    tries = range(limits.BROWSER_FAILURES + 1)
    replies = [ada.http.get("/sign-in/oidc/callback?state=é&code=x") for _ in tries]

    assert [reply.status_code for reply in replies[-2:]] == [403, 429]


@pytest.mark.parametrize(
    ("issuer", "client", "why"),
    [("http://sso.example.edu", "id", "https://"), ("https://sso.example.edu", "", "set both")],
)
def test_settings_that_cannot_work_are_refused(monkeypatch, issuer, client, why):
    monkeypatch.setenv("CALLBOARD_OIDC_ISSUER", issuer)
    monkeypatch.setenv("CALLBOARD_OIDC_CLIENT_ID", client)
    with pytest.raises(Invalid, match=why):
        Settings.from_env()


@pytest.mark.slow
def test_web_loads_authlib_only_when_someone_signs_on():
    asking = "import sys, web.app; sys.exit('authlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", asking], check=True)
