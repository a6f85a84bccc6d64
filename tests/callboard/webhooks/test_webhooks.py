import dataclasses
import threading
from contextlib import suppress

import pytest
import trustme
from standardwebhooks import Webhook, WebhookVerificationError

from callboard.access import tokens
from callboard.common import limits
from callboard.common.clock import utcnow
from callboard.common.errors import Forbidden, Invalid
from callboard.jobs import cancelling
from callboard.protocol.scopes import Scope
from callboard.settings import Settings, webhook_addresses
from callboard.upkeep import webhook_events
from callboard.webhooks import deliveries, sending
from tests.support.api import client_with
from tests.support.receiver import Receiver, answering

DAY = 24 * 3600


@pytest.fixture
def settings(settings):
    return dataclasses.replace(settings, webhook_hosts="127.0.0.1")


@pytest.fixture
def receiver():
    with Receiver().listen() as receiver:
        yield receiver


@pytest.fixture
def add_hook(board, operator, receiver):
    board.assign()
    board.join("a")

    def add(**body):
        return operator.post(
            "/api/v2/courses/cs1/webhooks", json={"url": receiver.url, **body}
        ).json

    return add


def grade_one(board, **run):
    run_id = board.submit(**run)
    board.finish(board.claim("a"))
    return run_id


def deliver(board):
    webhook_events.sweep(board.store, now=board.clock())
    for due in deliveries.sweep_due(board.store, now=board.clock()):
        sending.send_due(board.store, due.webhook, board.clock)


def history(operator, hook):
    return operator.get(f"/api/v2/webhooks/{hook['id']}/deliveries").json["items"]


def test_a_finished_job_and_run_are_each_sent_once_and_signed(board, clock, add_hook, receiver):
    clock.now = utcnow()  # the library checks the timestamp against the real time
    hook, other = add_hook(), add_hook(events=["run.finished"], url=receiver.url + "&other")
    run_id = grade_one(board)

    deliver(board)
    clock.advance(60)
    deliver(board)

    calls = [call for call in receiver.calls if call[0] == "/hook?from=callboard"]
    job, run = [Webhook(hook["secret"]).verify(body, headers) for _, headers, body in calls]
    assert (job["type"], job["data"]["status"]) == ("job.finished", "graded")
    assert (run["type"], run["data"]["id"]) == ("run.finished", run_id)
    assert len(receiver.calls) == 3
    with pytest.raises(WebhookVerificationError):
        Webhook(other["secret"]).verify(calls[0][2], calls[0][1])


def test_a_webhook_hears_of_work_under_way_but_not_of_the_past_or_other_courses(
    board, clock, add_hook, receiver
):
    grade_one(board)
    under_way = board.submit()
    add_hook()
    board.finish(board.claim("a"))
    grade_one(board, course="cs2")

    deliver(board)

    runs = [event["data"].get("run", event["data"]["id"]) for event in receiver.events()]
    assert runs == [under_way, under_way]


def test_a_cancel_is_announced_for_the_run_and_each_job(board, store, clock, add_hook, receiver):
    add_hook()
    cancelling.cancel_run(store, board.submit(2), "staff", now=clock())
    deliver(board)
    ends = [event["data"].get("status") or event["data"]["state"] for event in receiver.events()]
    assert ends == ["cancelled"] * 3


def test_jobs_of_a_course_that_wants_no_job_events_carry_no_mark(board, store, add_hook):
    add_hook(events=["run.finished"])
    grade_one(board)
    assert "unannounced" not in store.jobs.find_one()


@pytest.mark.parametrize("write", ["deliveries.insert_many", "runs.update_many"])
def test_a_crash_at_either_write_loses_no_event_and_doubles_none(
    board, store, add_hook, receiver, monkeypatch, write
):
    add_hook(events=["run.finished"])
    grade_one(board)
    collection, method = write.split(".")
    with monkeypatch.context() as crash:
        crash.setattr(getattr(store, collection), method, lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            deliver(board)

    deliver(board)

    assert len(receiver.calls) == 1


def test_a_try_that_died_with_its_process_is_made_again(board, store, clock, add_hook, receiver):
    hook = add_hook(events=["run.finished"])
    grade_one(board)
    webhook_events.sweep(store, now=clock())
    deliveries.take(store, hook["id"], now=clock())

    deliver(board)
    assert not receiver.calls
    clock.advance(20)
    deliver(board)
    assert len(receiver.calls) == 1


def test_a_refused_event_is_retried_with_back_off_under_one_id(
    board, clock, operator, add_hook, receiver
):
    hook = add_hook(events=["run.finished"])
    receiver.answer = answering(500)
    grade_one(board)
    for _ in range(15):
        deliver(board)
        clock.advance(1)

    times = [int(headers["webhook-timestamp"]) for _, headers, _ in receiver.calls]
    assert [time - times[0] for time in times] == [0, 2, 6, 14]
    (delivery,) = history(operator, hook)
    assert {headers["webhook-id"] for _, headers, _ in receiver.calls} == {delivery["id"]}
    assert (delivery["state"], delivery["error"]) == ("pending", "answered 500")


def test_an_event_is_given_up_after_three_days_and_forgotten_after_thirty(
    board, store, clock, operator, add_hook
):
    hook = add_hook(events=["run.finished"])
    grade_one(board)
    webhook_events.sweep(store, now=clock())
    states = []
    for seconds in (3 * DAY - 1, 1, 27 * DAY):
        deliveries.sweep_old(store, now=clock.advance(seconds))
        states.append([each["state"] for each in history(operator, hook)])
    assert states == [["pending"], ["failed"], []]


def test_a_redirect_is_not_followed(board, operator, add_hook, receiver):
    hook = add_hook(events=["run.finished"])
    receiver.answer = answering(307, Location=receiver.url + "&again")
    grade_one(board)
    deliver(board)
    assert len(receiver.calls) == 1
    assert history(operator, hook)[0]["error"] == "answered 307, and redirects are not followed"


def test_an_answer_that_trickles_is_cut_off(board, operator, add_hook, receiver, monkeypatch):
    def trickle(handler):
        with suppress(ConnectionError):
            handler.wfile.write(b"HTTP/1.1 200 OK\r\nSlow: ")
            while not receiver.closing.wait(0.02):
                handler.wfile.write(b".")

    monkeypatch.setattr(limits, "WEBHOOK_SECONDS", 0.2)
    hook = add_hook(events=["run.finished"])
    receiver.answer = trickle
    grade_one(board)
    deliver(board)
    assert history(operator, hook)[0]["error"] == "no answer within 0.2 s"


def test_a_try_whose_time_ran_out_while_connecting_goes_no_further(
    board, operator, add_hook, receiver, monkeypatch
):
    monkeypatch.setattr(threading.Timer, "start", lambda timer: timer.function())
    hook = add_hook(events=["run.finished"])
    grade_one(board)
    deliver(board)
    assert not receiver.calls
    assert history(operator, hook)[0]["error"] == "no answer within 15 s"


@pytest.fixture
def trusted(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    return authority


def test_an_event_goes_over_https(board, clock, operator, add_hook, trusted):
    clock.now = utcnow()
    with Receiver().listen_with(trusted.issue_cert("127.0.0.1")) as secure:
        hook = add_hook(events=["run.finished"], url=secure.url)
        run_id = grade_one(board)
        deliver(board)

    ((_, headers, body),) = secure.calls
    assert Webhook(hook["secret"]).verify(body, headers)["data"]["id"] == run_id
    assert history(operator, hook)[0]["state"] == "delivered"


@pytest.mark.parametrize(
    ("is_trusted", "name", "why"),
    [
        (False, "127.0.0.1", "unable to get local issuer"),
        (True, "lms.example", "IP address mismatch"),
    ],
)
def test_nothing_goes_to_a_receiver_with_the_wrong_certificate(
    board, operator, add_hook, trusted, is_trusted, name, why
):
    authority = trusted if is_trusted else trustme.CA()
    with Receiver().listen_with(authority.issue_cert(name)) as secure:
        hook = add_hook(events=["run.finished"], url=secure.url)
        grade_one(board)
        deliver(board)

    assert not secure.calls
    assert history(operator, hook)[0]["error"].startswith(f"its certificate is refused: {why}")


def test_nothing_goes_to_a_host_that_the_operator_has_withdrawn(
    board, store, operator, add_hook, receiver
):
    hook = add_hook(events=["run.finished"])
    store.settings = dataclasses.replace(store.settings, webhook_hosts=None)
    grade_one(board)
    deliver(board)
    assert not receiver.calls
    assert "CALLBOARD_WEBHOOK_HOSTS" in history(operator, hook)[0]["error"]
    assert add_hook()["error"]["code"] == "forbidden"


def test_a_removed_webhook_is_sent_nothing_more(board, store, clock, operator, add_hook, receiver):
    hook = add_hook()
    grade_one(board)
    webhook_events.sweep(store, now=clock())
    assert operator.delete(f"/api/v2/webhooks/{hook['id']}").status_code == 204
    deliver(board)
    assert not receiver.calls


def test_a_secret_is_shown_once_and_a_webhook_only_to_its_course(store, clock, app, add_hook):
    hook = add_hook()
    for course in ("cs1", "cs2"):
        tokens.grant(store, course, Scope.ADMIN, course, now=clock())
    own, other = client_with(app, "cs1"), client_with(app, "cs2")

    del hook["secret"]
    assert own.get("/api/v2/webhooks").json["items"] == [hook]
    assert other.get("/api/v2/webhooks").json["items"] == []
    assert other.get(f"/api/v2/webhooks/{hook['id']}/deliveries").status_code == 404
    assert other.delete(f"/api/v2/webhooks/{hook['id']}").status_code == 404


def test_a_course_has_at_most_ten_webhooks(add_hook):
    replies = [add_hook() for _ in range(11)]
    assert ["error" in reply for reply in replies] == [False] * 10 + [True]


# These only compare text: nothing is looked up or called.
ALLOW_LIST = "LMS.example, *.cs.example:8443, 192.0.2.0/25, [2001:db8::1]:80, 2001:db8:1::/48"


@pytest.mark.parametrize(
    "url",
    [
        "https://lms.example/hook",
        "http://LMS.example:81",
        "https://a.b.cs.example:8443/",
        "http://192.0.2.7/",
        "http://[2001:db8::1]/",
        "https://[2001:db8:1::9]/",
    ],
)
def test_a_listed_host_is_allowed(url):
    assert webhook_addresses.allowed(url, ALLOW_LIST).host in url.lower()


@pytest.mark.parametrize(
    ("url", "refusal"),
    [
        ("https://lms.example.other.example/", Forbidden),
        ("https://other.example/lms.example", Forbidden),
        ("https://a.cs.example/", Forbidden),
        ("https://notcs.example:8443/", Forbidden),
        ("https://a..cs.example:8443/", Forbidden),
        ("http://192.0.2.200/", Forbidden),
        ("https://[2001:db8::1]/", Forbidden),
        ("https://lms.example@other.example/", Invalid),
        ("https://lms.example/a b", Invalid),
        ("https://lms.example:99999/", Invalid),
        ("ftp://lms.example/", Invalid),
        ("lms.example", Invalid),
    ],
)
def test_any_other_address_is_refused(url, refusal):
    with pytest.raises(refusal):
        webhook_addresses.allowed(url, ALLOW_LIST)


@pytest.mark.parametrize("entry", ["https://lms.example", "*", "192.0.2.0/33", "lms.example:x"])
def test_a_malformed_allow_list_stops_the_start(monkeypatch, entry):
    monkeypatch.setenv("CALLBOARD_WEBHOOK_HOSTS", f"good.example,{entry}")
    with pytest.raises(Invalid, match=r"CALLBOARD_WEBHOOK_HOSTS.*is not like"):
        Settings.from_env()
