"""What a launch must prove, and whom it then signs in."""

import jwt
import pytest

from callboard.access import sessions
from callboard.common import limits
from callboard.lti import launches
from tests.support.dashboard import Visitor
from tests.support.launching import TOOL, TOP, Browser, fields_of, refusal
from tests.support.lms import CLAIM, INSTRUCTOR, LEARNER, TA, VOCABULARY, key_pair

either_lms = pytest.mark.parametrize("kind", ["canvas", "moodle"])


def signed_in(school):
    secret = school.browser.http.get_cookie("callboard_session").value
    caller = sessions.identify_anyone(school.store, secret, now=school.clock())
    return [(each["_id"], each["role"]) for each in caller.people]


@either_lms
def test_a_student_is_signed_in_to_that_course_alone_and_lands_on_the_assignment(school):
    school.call("POST", "/api/v2/courses", {"name": "cs2"})
    school.call("POST", "/api/v2/courses/cs2/roster", {"id": "ada", "email": "ada@example.edu"})
    school.assign("hw")
    school.choose("hw")

    assert school.launch("ada", "hw").location == "/me/cs1/hw"

    assert signed_in(school) == [("cs1/ada", "student")]
    assert school.roster()["ada"]["email"] == "ada@example.edu"


def test_staff_reach_the_dashboard_and_the_audit_names_them(school, lms):
    lms.enrol("tess", TA)
    school.assign("hw")
    assert school.launch("tess").location == "/courses/cs1"
    assert signed_in(school) == [("cs1/tess", "ta")]
    visitor = Visitor(school.app)
    visitor.http = school.browser.http

    visitor.post("/courses/cs1/assignments/hw/publish", published="true")

    assert school.store.audit.find_one({"action": "assignment.publish"})["who"] == "tess"


def test_a_replayed_launch_is_refused_even_with_its_cookie(school, lms):
    browser = Browser(school.app)
    fields = browser.begin(lms.click("ada"))
    name = f"__Host-callboard_launch_{fields['state'][:12]}"
    cookie = browser.http.get_cookie(name).value
    assert browser.finish(fields).status_code == 303
    assert "used already" in refusal(browser.finish(fields))

    browser.http.set_cookie(name, cookie)
    assert refusal(browser.finish(fields)) == "The launch was used already."

    launches.sweep(school.store, now=school.clock.advance(1801))
    assert school.store.lti_launches.count_documents({}) == 0
    assert "expired" in refusal(browser.finish(fields))


def test_a_launch_is_finished_only_by_the_browser_that_began_it(school, lms):
    hers, his = Browser(school.app), Browser(school.app)
    fields, own = hers.begin(lms.click("ada")), his.begin(lms.click("bo"))

    assert "another browser" in refusal(his.finish(fields))
    assert "not the one that this browser began" in refusal(
        his.finish(fields | {"state": own["state"]})
    )
    assert hers.finish(fields).status_code == 303


def test_a_launch_is_refused_unless_each_of_its_claims_is_right(school, lms):
    now, ours = int(school.clock().timestamp()), lms.client_id
    wrong = [
        ({"exp": now - 61}, "has expired"),
        ({"iat": now - 700, "exp": now + 9000}, "has expired"),
        ({"iat": now + 120}, "dated ahead"),
        ({"exp": None}, "can't be read"),
        ({"iss": "https://other.example.edu"}, "another LMS"),
        ({"aud": "other"}, "another tool"),
        ({"azp": "other"}, "another tool"),
        ({"aud": [ours, "other"], "azp": None}, "another tool"),
        ({"aud": [ours, "other"], "azp": "other"}, "another tool"),
        ({f"{CLAIM}/deployment_id": "8:d2"}, "deployment '8:d2'"),
        ({f"{CLAIM}/version": "1.1"}, "Incorrect version"),
        ({f"{CLAIM}/resource_link": "text"}, "can't be used"),
        ({f"{CLAIM}/context": None}, "from within a course"),
        ({f"{CLAIM}/context": {"id": "c9"}}, "not tied to a course"),
        ({f"{CLAIM}/roles": {"$ne": 1}}, "can't be read"),
        ({f"{CLAIM}/custom": {"callboard_course": "cs2"}}, "made for course 'cs2'"),
        ({f"{CLAIM}/custom": {"callboard_assignment": "gone"}}, "no assignment 'gone'"),
    ]
    for claims, why in wrong:
        assert why in refusal(school.launch("ada", claims=claims)), claims
    assert "ada" not in school.roster()

    for claims in [{"aud": ["other", ours]}, {"azp": None}, {"iat": now + 30}]:
        assert school.launch("ada", claims=claims).status_code == 303, claims


def test_a_wrongly_signed_launch_is_refused(school, lms):
    browser = Browser(school.app)
    fields = browser.begin(lms.click("ada"))
    claims = jwt.decode(fields["id_token"], options={"verify_signature": False})
    kid = {"kid": jwt.get_unverified_header(fields["id_token"])["kid"]}
    for token, why in [
        (jwt.encode(claims, key_pair("second")[1], "RS256", kid), "not signed by the LMS"),
        (jwt.encode(claims, "s" * 32, "HS256", kid), "not signed with RS256"),
        (jwt.encode(claims, None, "none", kid), "not signed with RS256"),
        ("W10.W10.", "not signed with RS256"),
        ("junk", "no token that can be read"),
    ]:
        assert why in refusal(browser.finish(fields | {"id_token": token}))


def test_failed_launches_are_limited_and_keep_out_no_neighbour(school, monkeypatch):
    monkeypatch.setattr(limits, "ADDRESS_FAILURES", 2)
    replies = [Browser(school.app).finish({"state": "s", "id_token": "t"}) for _ in range(3)]
    assert [it.status_code for it in replies] == [403, 403, 429]
    assert int(replies[-1].headers["Retry-After"]) > 1
    assert school.launch("ada").status_code == 303


def test_a_new_key_is_fetched_once_and_a_withdrawn_one_stops_working(school, lms):
    school.launch("ada")
    assert lms.calls.count("keys") == 1
    early = Browser(school.app)
    under_old_key = early.begin(lms.click("bo"))
    lms.use_key("second")
    school.clock.advance(10)

    assert [school.launch("ada").status_code for _ in range(2)] == [303, 303]

    assert "not signed by the LMS" in refusal(early.finish(under_old_key))
    assert lms.calls.count("keys") == 2


def test_keys_that_cannot_be_fetched_give_a_page_that_says_so(untied, lms):
    lms.instead["keys"] = lambda: ("<html>", 200)
    reply = untied.launch("prof")
    assert (reply.status_code, "keys can't be fetched" in refusal(reply)) == (503, True)


def test_a_frame_gets_a_button_and_no_cookie_and_an_unknown_lms_nothing(school, lms):
    http, url = school.app.test_client(), lms.click("ada").removeprefix(TOOL)
    framed = http.get(url, headers={"Sec-Fetch-Dest": "iframe"})
    assert "Set-Cookie" not in framed.headers
    assert "frame-ancestors" not in framed.headers["Content-Security-Policy"]
    onward = http.post("/lti/login", data=fields_of(framed.text) | {"own_window": "1"})
    assert onward.location.startswith(lms.url)

    assert "not registered" in refusal(http.get("/lti/login?iss=x&login_hint=1", headers=TOP))


def test_only_roles_in_the_course_count(school, lms):
    dean = [f"{VOCABULARY}/institution/person#{it}" for it in ("Instructor", "Administrator")]
    lms.enrol("dean", dean)
    lms.enrol("cy", dean + LEARNER)
    lms.enrol("both", INSTRUCTOR + LEARNER)

    assert "neither a student nor staff" in refusal(school.launch("dean"))
    for login in ("cy", "both"):
        school.launch(login)
        assert signed_in(school) == [(f"cs1/{login}", "student")]


def test_a_launch_never_gets_a_higher_role_than_the_lms_gives_and_raises_none(school, lms):
    school.call("POST", "/roster", {"id": "ada", "role": "ta"})
    assert "has a lower role in the LMS" in refusal(school.launch("ada"))
    lms.users["prof"].roles = TA
    assert "has a lower role in the LMS" in refusal(school.launch("prof"))

    school.launch("bo")
    lms.users["bo"].roles = INSTRUCTOR
    school.launch("bo")
    assert signed_in(school) == [("cs1/bo", "student")]
    assert "only the course's staff" in refusal(school.launch("bo", choosing=True)).lower()


def test_a_dropped_student_stays_out_whether_or_not_they_were_linked(school):
    school.launch("ada")
    school.call("POST", "/roster", {"id": "b.o", "email": "bo@example.edu"})
    school.call("POST", "/roster/drop", {"ids": ["ada", "b.o"]})

    for login in ("ada", "bo"):
        assert "was dropped" in refusal(school.launch(login))
    assert list(school.roster()) == ["prof"]


def test_once_linked_only_the_lmss_own_id_counts_until_staff_unlink_it(school, lms):
    school.launch("ada")
    lms.users["ada"].login, lms.users["ada"].email = "bo", "bo@example.edu"
    school.launch("ada")
    assert signed_in(school) == [("cs1/ada", "student")]

    lms.enrol("twin", email="ada@example.edu")
    assert "linked to another account" in refusal(school.launch("twin"))
    school.call("POST", "/lti/unlink", {"person": "ada"})
    assert school.store.sessions.count_documents({"people": "cs1/ada"}) == 0
    school.launch("twin")
    assert signed_in(school) == [("cs1/ada", "student")]


@pytest.mark.parametrize(("kind", "whom"), [("canvas", "cs1/20417"), ("moodle", "cs1/cy")])
def test_a_number_links_only_where_people_cannot_type_their_own(school, lms, whom):
    school.call("POST", "/roster", {"id": "20417"})
    lms.enrol("cy", number="20417")
    school.launch("cy")
    assert signed_in(school) == [(whom, "student")]


def test_a_github_login_an_unfilled_variable_and_a_tangle_link_nobody(school, lms):
    school.call("POST", "/roster", {"id": "zed", "github": "ada", "email": "bo@example.edu"})
    school.call("POST", "/roster", {"id": "bo"})
    school.launch("ada")
    assert signed_in(school) == [("cs1/ada", "student")]
    assert "could be any of 'bo', 'zed'" in refusal(school.launch("bo"))

    lms.enrol("$Canvas.user.loginId", email=None)
    assert "shares no login or address" in refusal(school.launch("$Canvas.user.loginId"))


def test_an_archived_course_lets_its_people_in_and_takes_no_new_ones(school):
    school.launch("ada")
    school.call("POST", "/archive")
    assert school.launch("ada").status_code == 303
    assert "is archived" in refusal(school.launch("bo"))


@pytest.mark.parametrize("address", ["\N{KELVIN SIGN}ross@example.edu", "kroß@example.edu"])
def test_an_address_that_only_looks_like_someones_is_not_theirs(school, lms, address):
    school.call("POST", "/roster", {"id": "kim", "email": "kross@example.edu"})
    lms.enrol("eve", email=address)
    lms.enrol("k1", email="KRoss@example.edu")

    assert "only resembles" in refusal(school.launch("eve"))

    school.launch("k1")
    assert signed_in(school) == [("cs1/kim", "student")]
