import io
import json
import threading
from itertools import islice
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from callboard.access import tokens
from callboard.client import events
from callboard.common import limits
from callboard.common.errors import Unavailable
from callboard.common.messages import Nudge
from callboard.jobs import live_logs
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Status
from callboard.protocol.scopes import Scope
from tests.support.api import client_with
from tests.support.waiting import wait_until
from workers.live_logs import LiveLogs, _Stream
from workers.sandbox.output import Ends


@pytest.fixture
def job(board):
    board.join("a")
    board.submit()
    return board.claim("a")


@pytest.fixture
def send(cluster, job):
    def send(number, lease=job["lease"]["id"], **texts):
        piece = {"lease": lease, "number": number, **texts}
        return cluster.post(f"/api/v2/jobs/{job['_id']}/output", json=piece).status_code

    return send


@pytest.fixture
def stream(operator, job):
    def frames(after=None):
        """Those that the stream has ready, as `(id, event, data)`."""
        headers = {"Last-Event-ID": after} if after else {}
        route, found = f"/api/v2/jobs/{job['_id']}/log/stream", []
        with operator.get(route, headers=headers, buffered=False) as response:
            for frame in filter(None, response.response):
                if frame.startswith(b":"):
                    break
                lines = [line.split(": ", 1)[1] for line in frame.decode().strip().split("\n")]
                found.append((lines[0], lines[1], json.loads(lines[2])))
        return found

    return frames


def printed(frames, name="stdout"):
    return "".join(data[name] for _, kind, data in frames if kind == "output")


def test_a_worker_is_asked_for_output_only_once_someone_follows(board, dispatcher, job, stream):
    assert board.heartbeat("a")["followed"] == []
    stream()
    stream()
    assert dispatcher.sent == [Nudge("a")]
    assert board.heartbeat("a")["followed"] == [job["lease"]["id"]]


def test_a_follower_resumes_anywhere_and_gets_each_character_once(board, job, send, stream):
    send(0, stdout="één\n\n", stderr="oops")
    send(0, stdout="één\n\n", stderr="oops")
    send(1, stdout="data: two")
    live = stream()
    whole = "één\n\ndata: two" + "x" * 100_000
    board.finish(job, Report(Status.GRADED, stdout=whole, stderr="oops!"))
    frames = stream()

    assert printed(live) == "één\n\ndata: two"
    assert (printed(frames), printed(frames, "stderr")) == (whole, "oops!")
    assert frames[-1][1:] == ("end", {"status": "graded", "detail": ""})
    for index, (event_id, _, _) in enumerate(frames[:-1]):
        assert stream(event_id) == frames[index + 1 :]


def test_a_follower_starts_afresh_with_the_next_attempt(board, job, send, stream):
    send(0, stdout="from the first")
    place = stream()[-1][0]
    board.join("b")
    board.finish(job, Report(Status.HOST_ERROR))
    board.finish(board.claim("b"), Report(Status.GRADED, stdout="second"))

    frames = stream(place)

    assert frames[0][1:] == ("attempt", {"number": 2, "worker": "b"})
    assert printed(frames) == "second"
    assert send(1, stdout="from a worker presumed dead") == 409


def test_the_database_takes_no_more_than_the_limit_and_says_so(store, send, stream):
    assert send(0, stdout="x" * limits.LIVE_LOG_CHARACTERS) == 204
    assert send(1, stdout="x") == 413
    assert send(5, stderr="out of order") == 400
    assert store.live_logs.count_documents({}) == 1
    assert stream()[-1][1:] == ("paused", {"stream": "stdout"})


def test_pieces_go_an_hour_after_their_attempt_and_the_place_still_holds(
    board, store, clock, job, send, stream
):
    send(0, stdout="one ")
    live_logs.sweep(store, now=clock.advance(3600))
    place = stream()[-1][0]
    board.finish(job, Report(Status.GRADED, stdout="one two"))
    live_logs.sweep(store, now=clock.advance(3600))

    assert store.live_logs.count_documents({}) == 0
    assert (printed(stream(place)), printed(stream())) == ("two", "one two")


def test_a_live_log_is_for_staff_and_takes_only_its_own_event_ids(store, clock, app, operator, job):
    route = f"/api/v2/jobs/{job['_id']}/log/stream"
    tokens.grant(store, "front-end", Scope.QUERY, "cs1", now=clock())
    assert client_with(app, "front-end").get(route).status_code == 403
    assert operator.get(route, headers={"Last-Event-ID": "7"}).status_code == 400


@given(st.lists(st.binary(max_size=5) | st.text(max_size=3).map(str.encode)))
def test_live_text_is_always_the_start_of_the_final_log(chunks):
    live, final, sent = _Stream(), Ends(limits.LOG_BYTES), ""
    for chunk in chunks:
        live.add(chunk)
        final.add(chunk)
        sent += live.take()
    assert final.text().startswith(sent)
    assert len(final.text()) - len(sent) <= 2  # a character that is still incomplete


def test_a_flood_is_held_to_a_start_that_the_cut_log_keeps():
    live, final = _Stream(), Ends(limits.LOG_BYTES)
    for _ in range(100):
        for kept in (live, final):
            kept.add("\N{GRINNING FACE}".encode() * 16_384)
    sent = live.take()
    assert len(sent) == limits.LIVE_LOG_CHARACTERS
    assert "callboard cut" in final.text()
    assert final.text().startswith(sent)


def test_a_worker_sends_nothing_unfollowed_and_resends_a_piece_unchanged():
    calls = []

    def send_output(_, piece):
        calls.append((piece["number"], piece["stdout"]))
        if len(calls) == 1:
            on_output("stdout", b"later")
            raise Unavailable

    logs, threads = LiveLogs(SimpleNamespace(send_output=send_output)), set(threading.enumerate())
    with logs.of({"id": "job", "lease": "lease"}) as on_output:
        on_output("stdout", b"early")
        assert set(threading.enumerate()) <= threads
        logs.follow(["lease", "unknown"])
        wait_until(lambda: len(calls) == 3, "three calls")
    assert calls == [(0, "early"), (0, "early"), (1, "later")]


def test_the_client_resumes_after_the_last_whole_event():
    bodies = [
        b'id: 1\nevent: output\ndata: {"n": 1}\n\n:\n\nid: 2\nevent: output\ndata: {"n',
        b'id: 2\nevent: output\ndata: {"n": 2}\n\nid: 3\nevent: end\ndata: {}\n\n',
    ]
    asked = []

    def reply(*_, headers):
        asked.append(headers)
        return io.BytesIO(bodies.pop(0))

    read = events.read_events(SimpleNamespace(open=reply, url="url"), "/route", None)
    assert [event["id"] for event in islice(read, 5)] == ["1", "2", "3"]
    assert asked == [{}, {"Last-Event-ID": "1"}]


def test_a_slow_reader_does_not_use_up_the_clients_patience_with_an_outage(monkeypatch):
    clock = SimpleNamespace(seconds=0, monotonic=lambda: clock.seconds, sleep=lambda _: None)
    monkeypatch.setattr(events, "time", clock)
    bodies = [b"id: 1\nevent: output\ndata: {}\n\n", b"id: 2\nevent: end\ndata: {}\n\n"]
    server = SimpleNamespace(open=lambda *_, headers: io.BytesIO(bodies.pop(0)), url="url")
    read = events.read_events(server, "/route", None)

    assert next(read)["id"] == "1"
    clock.seconds += 2 * events.OUTAGE_SECONDS

    assert [event["id"] for event in read] == ["2"]
