"""Real processes: a grade outlasts an LMS that is down and a control that is killed."""

import threading

import pytest
import requests
from flask import request

from tests.support.hand_ins import PATIENCE, Homework
from tests.support.launching import TOP, fields_of
from tests.support.lms import INSTRUCTOR, Lms
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def tie(fleet, lms, token):
    """By hand, since `requests` sends no `Secure` cookie to loopback."""
    begun = requests.get(lms.click("prof"), headers=TOP, allow_redirects=False)
    as_browser = {"cookies": begun.cookies.get_dict(), "allow_redirects": False}
    fields = fields_of(requests.get(begun.headers["Location"]).text)
    launched = requests.post(f"{fleet.url}/lti/launch", fields, **as_browser)
    page = fleet.url + launched.headers["Location"]
    fields = fields_of(requests.get(page, **as_browser).text) | {"course": "cs1", "token": token}
    assert requests.post(page, fields, **as_browser).status_code == 303


def test_with_the_lms_down_and_control_killed_the_last_grade_still_arrives(own_fleet):
    fleet, client = own_fleet, own_fleet.client
    token = client.courses.create("cs1")["token"]
    homework = Homework(fleet, "hw")
    fleet.start_worker("a")
    with Lms(tool_url=fleet.url, kind="moodle") as lms:
        client.lti.register("campus", **lms.registration)
        lms.enrol("prof", INSTRUCTOR)
        lms.enrol("ada")
        column = {"scoreMaximum": 10, "resourceId": "callboard/cs1/hw"}
        lms.add_link({"title": "hw", "lineItem": column})
        tie(fleet, lms, token)
        client.lti.load_roster("cs1")
        homework.hand_in("ada", "echo 3")
        wait_until(lambda: lms.grade("ada", "hw") == 3, "the first grade", PATIENCE)

        lms.down = True
        homework.hand_in("ada", "echo 5")
        wait_until(lambda: client.lti.overview("cs1")["failing"], "a failed try", PATIENCE)

        # Control dies with its lease held and that grade in the air, which lands after the last.
        in_the_air, landing, landed = (threading.Event() for _ in range(3))

        def hold():
            del lms.instead["scores"]
            request.get_data()
            in_the_air.set()
            landing.wait(PATIENCE)
            statuses.append(lms.answer_score(**request.view_args)[1])
            landed.set()
            return ""

        statuses, lms.instead["scores"], lms.down = [], hold, False
        assert in_the_air.wait(PATIENCE)
        fleet.kill("control")
        lms.down = True
        client.grades.override("cs1", "hw", "ada", 9, reason="appeal")
        fleet.revive("control")
        wait_until(
            lambda: (
                [(it["points"]["score"], it["state"]) for it in client.lti.scores("cs1")]
                == [(9, "failing")]
            ),
            "the last grade to be tried",
            PATIENCE,
        )
        lms.down = False

        wait_until(lambda: client.lti.overview("cs1")["arrived"], "the last grade", PATIENCE)
        landing.set()
        assert landed.wait(PATIENCE)

    assert statuses == [409]
    assert [it["scoreGiven"] for it in lms.scores] == [3, 9]
