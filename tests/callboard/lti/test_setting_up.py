"""Registering an LMS, tying its course to ours, and choosing assignments."""

import json

import pytest

from tests.support.api import OPERATOR_TOKEN
from tests.support.dashboard import Visitor
from tests.support.launching import Browser, fields_of, refusal
from tests.support.lms import SPEC, TA

PLATFORMS = "/api/v2/lti/platforms"


def test_the_command_registers_an_lms_and_prints_what_to_paste(command):
    assert "/lti/canvas.json" in command("lti", "tool").output
    moodle = ["lti", "register", "m", "--moodle", "https://m.example.edu/", "--client-id", "c"]
    assert "until you register it with a --deployment" in command(*moodle).output
    command(*moodle, "--deployment", "2")

    (only,) = json.loads(command("lti", "list", "--json").stdout)

    assert only["issuer"] == "https://m.example.edu"
    assert only["keys_url"] == "https://m.example.edu/mod/lti/certs.php"
    assert (only["deployments"], only["vouches_for"]) == (["2"], ["login", "email"])
    command("lti", "remove", "m")
    assert "No LMS" in command("lti", "list").output


@pytest.mark.parametrize(
    "site",
    [
        *("http://lms.example.edu", "https://a@lms.example.edu", "https://a.edu\\@b.edu"),
        *("file:///etc", "https://a.edu:99999", "https://a..edu", "https://a.edu/x y", None),
    ],
)
def test_an_address_that_is_not_plainly_https_is_refused(operator, site):
    body = {"kind": "canvas", "client_id": "c", **({"site": site} if site else {})}
    assert operator.put(f"{PLATFORMS}/x", json=body).status_code == 400


def test_our_key_is_made_once_and_only_its_public_half_is_served(app):
    first, again = (app.test_client().get("/lti/jwks").json for _ in range(2))
    assert first == again
    assert set(first["keys"][0]) == {"kty", "kid", "n", "e", "alg", "use"}
    canvas = app.test_client().get("/lti/canvas.json").json
    assert canvas["public_jwk_url"] == "http://localhost/lti/jwks"


def test_a_tied_lms_is_neither_removed_nor_given_another_issuer(school, lms):
    other = lms.registration | {"issuer": "https://other.example.edu"}
    assert school.operator.put(f"{PLATFORMS}/campus", json=other).status_code == 409
    assert school.operator.put(f"{PLATFORMS}/twin", json=lms.registration).status_code == 409
    assert school.operator.delete(f"{PLATFORMS}/campus").status_code == 409


def test_tying_takes_an_instructor_there_and_a_token_of_that_course_here(untied, lms):
    outsider = untied.call("POST", "/api/v2/courses", {"name": "cs2"})["token"]
    query = untied.call("POST", "/api/v2/tokens", {"scope": "query", "course": "cs1"})["token"]
    lms.enrol("ada")
    lms.enrol("tess", TA)
    for login in ("ada", "tess"):
        assert "its instructor ties it" in refusal(untied.launch(login))
    page = untied.launch("prof").location
    browser, right = untied.browser, {"course": "cs1", "token": untied.token}
    for token in (outsider, query, "guess", ""):
        refusal(browser.fill_in(page, course="cs1", token=token))
    fields = fields_of(browser.http.get(page).text) | right
    refusal(Browser(untied.app).http.post(page, data=fields))
    refusal(browser.http.post(page, data=right))
    refusal(browser.http.post(page, data=fields, headers={"Sec-Fetch-Site": "cross-site"}))
    assert untied.call("GET", "/lti")["ties"] == []

    assert browser.http.post(page, data=fields).location == "/courses/cs1"

    assert [it["title"] for it in untied.call("GET", "/lti")["ties"]] == ["Computing c1"]
    assert untied.store.audit.count_documents({"action": "lti.tie"}) == 1
    assert untied.roster()["prof"]["role"] == "instructor"


def test_a_session_stands_in_for_the_token(untied, lms):
    browser, visitor = Browser(untied.app), Visitor(untied.app)
    visitor.http = browser.http
    visitor.sign_in(untied.token)
    page = browser.launch(lms.click("prof")).location
    assert browser.fill_in(page, course="cs1").location == "/courses/cs1"


def test_a_link_that_was_copied_to_a_course_tied_elsewhere_is_refused(school, lms):
    school.assign("hw")
    school.choose("hw")
    school.call("POST", "/api/v2/courses", {"name": "cs2"})
    school.tie("c2", "cs2", OPERATOR_TOKEN)

    assert "made for course 'cs1'" in refusal(school.launch("ada", "hw", context="c2"))


def test_untying_ends_launches_and_frees_the_accounts(school, command):
    school.launch("ada")
    (tie,) = json.loads(command("lti", "show", "cs1", "--json").stdout)["ties"]

    command("lti", "untie", "cs1", tie["id"])

    assert "not tied" in refusal(school.launch("ada"))
    assert "lms_user" not in school.store.enrolments.find_one({"id": "ada"})


@pytest.mark.parametrize("kind", ["canvas", "moodle"])
def test_a_chosen_assignment_has_a_column_points_and_dates(school, lms):
    school.assign("hw", opens="2026-01-05T09:00", due="2026-02-02T23:59", closes="2026-02-04")
    school.assign("lab")

    school.choose("hw", "lab", **{"points/lab": "2.5"})

    assert lms.links["hw"]["available"] == {"startDateTime": "2026-01-05T09:00:00+00:00"}
    assert lms.links["hw"]["submission"]["endDateTime"].startswith("2026-02-02T23:59")
    assert [it["scoreMaximum"] for it in lms.columns.values()] == [10, 2.5]
    assert "submission" not in lms.links["lab"]


def test_a_choice_is_checked_and_goes_only_to_the_lms(school, lms):
    school.assign("hw")
    school.assign("lab")

    def answer(names, points="1", url=f"{lms.url}/courses/c1/chosen"):
        asked = {"deep_link_return_url": url, "accept_types": ["ltiResourceLink"]}
        asked["accept_presentation_document_targets"] = ["window"]
        claims = {f"{SPEC}/lti-dl/claim/deep_linking_settings": asked}
        page = school.launch("prof", choosing=True, claims=claims).location
        typed = {f"points/{name}": points for name in names}
        return refusal(school.browser.fill_in(page, assignment=names, **typed))

    assert "only one" in answer(["hw", "lab"])
    assert "no assignment 'other'" in answer(["other"])
    assert "above 0" in answer(["hw"], "nan")
    assert "is not an address" in answer(["hw"], url="javascript:alert(1)")
    assert "not a host of the LMS" in answer(["hw"], url="https://other.example.edu/")
