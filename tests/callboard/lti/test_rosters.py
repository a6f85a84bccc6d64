"""Loading the LMS's roster, and the bounds on every call to an LMS."""

import threading

import pytest
from flask import Response, request

from callboard.common import limits
from tests.support.dashboard import Visitor
from tests.support.launching import COURSE
from tests.support.lms import TA, VOCABULARY
from tests.support.receiver import Receiver


def ids(people):
    return [each.get("after", each)["id"] for each in people]


def failure(school):
    before = school.roster()
    reply = school.operator.post(f"{COURSE}/lti/roster", json={})
    assert school.roster() == before
    return reply.json["error"]["message"]


@pytest.mark.parametrize("kind", ["canvas", "moodle"])
def test_every_page_is_merged_with_the_stored_roster(school, lms):
    stored = "id,email,group\nlovelace,ada@example.edu,Red\ngone,gone@example.edu,\n"
    school.operator.put(f"{COURSE}/roster", data=stored)
    lms.enrol("tess", TA)
    lms.enrol("parent", [f"{VOCABULARY}/membership#Mentor"])
    lms.enrol("left", status="Inactive")

    plan = school.call("POST", "/lti/roster/preview", {})
    assert "bo" not in school.roster()
    assert school.call("POST", "/lti/roster", {"seen": plan["fingerprint"]})["unchanged"] == 1

    assert [ids(plan[it]) for it in ("added", "changed", "dropped")] == [
        ["bo", "tess"],
        ["lovelace"],
        ["gone"],
    ]
    people = school.roster()
    assert (people["lovelace"]["aliases"], people["lovelace"]["group"]) == (["ada"], "Red")
    assert people["tess"]["role"] == ("ta" if lms.kind == "canvas" else "instructor")
    assert school.call("POST", "/lti/roster", {})["unchanged"] == 4
    assert lms.calls.count("token") == 1
    assert school.store.audit.count_documents({"action": "roster.load"}) == 3


def test_nobody_comes_back_or_takes_anothers_place(school, lms):
    school.call("POST", "/lti/roster", {})
    school.call("POST", "/roster/drop", {"ids": ["bo"]})
    lms.users["ada"].sub = "another account"

    plan = school.call("POST", "/lti/roster", {})

    assert ["another account" in plan["notes"][0], "dropped" in plan["notes"][1]] == [True, True]
    assert list(school.roster()) == ["ada", "prof"]


def test_nobody_is_dropped_on_an_empty_or_nameless_list_or_an_outdated_preview(school, lms):
    school.call("POST", "/lti/roster", {})
    seen = school.call("POST", "/lti/roster/preview", {})["fingerprint"]
    del lms.users["bo"]
    assert school.operator.post(f"{COURSE}/lti/roster", json={"seen": seen}).status_code == 409
    assert school.call("POST", "/lti/roster", {"keep": True})["dropped"] == []
    lms.users["ada"].login = lms.users["ada"].email = ""
    assert "does not say who" in school.call("POST", "/lti/roster", {})["notes"][0]
    del lms.users["ada"]
    assert "lists no student" in school.call("POST", "/lti/roster", {})["notes"][0]
    assert list(school.roster()) == ["ada", "bo", "prof"]


def test_sections_that_are_courses_of_their_own_in_the_lms_make_one_roster(school, lms):
    lms.enrol("cy", contexts=["c2"])
    school.tie("c2")
    school.call("POST", "/lti/roster", {})
    assert list(school.roster()) == ["ada", "bo", "cy", "prof"]


def test_the_command_asks_before_it_drops_and_the_dashboard_shows_a_preview(school, command):
    school.call("POST", "/roster", {"id": "gone"})
    assert "drop 1?" in command("lti", "roster", "cs1", typed="n\n", status=1).output
    visitor = Visitor(school.app)
    visitor.sign_in(school.token)
    page = visitor.page("/courses/cs1/lti/roster")
    assert "not in the LMS's roster are dropped" in page.get_text().replace("\u2019", "'")

    visitor.post("/courses/cs1/lti/roster", seen=page.select_one("[name=seen]")["value"])

    assert list(school.roster()) == ["ada", "bo", "prof"]
    assert "3 unchanged" in command("lti", "roster", "cs1").output


@pytest.mark.parametrize("header", ["Link", "Location"])
def test_no_call_follows_the_lms_to_another_host(school, lms, header):
    with Receiver().listen() as elsewhere:
        headers = {"Link": f'<{elsewhere.url}>; rel="next"', "Location": elsewhere.url}
        status = 200 if header == "Link" else 302
        lms.instead["members"] = lambda: ({"members": []}, status, {header: headers[header]})
        why = failure(school)
    assert ("is not a host of the LMS" if header == "Link" else "redirects are not") in why


def test_a_launch_cannot_point_a_service_at_another_host(school):
    with Receiver().listen() as elsewhere:
        school.store.lti_ties.update_many({}, {"$set": {"members_url": elsewhere.url}})
        assert "is not a host of the LMS" in failure(school)


def test_an_answer_is_bounded_in_pages_size_and_time(school, lms, monkeypatch):
    monkeypatch.setattr(limits, "LTI_PAGES", 3)
    lms.instead["members"] = lambda: ({"members": []}, {"Link": f"<{request.url}>; rel=next"})
    assert "over 3 pages" in failure(school)
    monkeypatch.setattr(limits, "LTI_LIST_SECONDS", 0)
    assert "takes over 0 s" in failure(school)

    lms.instead["members"] = lambda: " " * (limits.LTI_ANSWER_BYTES + 1)
    assert "over 8 MiB" in failure(school)

    ended = threading.Event()

    def trickle():
        while not ended.wait(0.02):
            yield " "

    monkeypatch.setattr(limits, "LTI_CALL_SECONDS", 0.3)
    lms.instead["members"] = lambda: Response(trickle())
    try:
        assert "no answer within 0.3 s" in failure(school)
    finally:
        ended.set()


def test_an_answer_that_makes_no_sense_is_named(school, lms):
    for endpoint, answer, why in [
        ("token", ({"error": "invalid_client"}, 400), "no access token: it answered 400"),
        ("token", ({},), "access token can't be used"),
        ("members", ("<html>",), "not JSON"),
        ("members", ({"members": [{"roles": []}]},), "roster can't be read"),
    ]:
        lms.instead = {endpoint: lambda answer=answer: (*answer, {})}
        assert why in failure(school)
