import json
import threading
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from callboard.formats.autograders.grades import Check, Grade
from callboard.settings import Settings
from tests.support.grading import PASSED
from tests.support.waiting import wait_until
from workers import slots, slow_start
from workers.admission import Admission
from workers.api import Api
from workers.outbox import Outbox


def test_an_idle_worker_with_many_slots_claims_a_few_jobs_and_then_more_each_second(
    monkeypatch, tmp_path
):
    seconds, claimed_at, released = [0], [], threading.Event()
    waiting = set()

    def clock():
        waiting.add(threading.get_ident())
        return seconds[0]

    def claim():
        waiting.add(threading.get_ident())
        claimed_at.append(seconds[0])
        return None if released.is_set() else {"id": "j", "lease": str(threading.get_ident())}

    monkeypatch.setattr(slots, "SlowStart", lambda: slow_start.SlowStart(clock))
    api = SimpleNamespace(claim=claim, report=lambda *_: None, worker_id="w")
    runner = SimpleNamespace(run=lambda *_: released.wait(60) and PASSED)
    worker = slots.Slots(20, api, runner, Outbox(tmp_path, api), lambda: None, Admission(tmp_path))

    worker.fill()
    wait_until(lambda: len(waiting) == 20, "every slot to ask")
    for second, running in enumerate([4, 8, 16, 20]):
        seconds[0] = second
        wait_until(lambda running=running: len(worker.leases()) >= running, f"{running} jobs")

    assert [claimed_at.count(second) for second in range(4)] == [4, 4, 8, 4]
    released.set()
    wait_until(lambda: worker.idle, "the slots to stop")


class Proxy(BaseHTTPRequestHandler):
    """Refuses a large body as nginx does, with no JSON."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        fits = len(body) <= self.server.most_bytes
        self.server.taken += [json.loads(body)] * fits
        self.send_response(204 if fits else 413)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(
    ("most_bytes", "status", "score"), [(100_000, "graded", 7), (1000, "grader_error", None)]
)
def test_a_result_too_large_for_a_proxy_still_ends_its_job(tmp_path, most_bytes, status, score):
    grade = asdict(Grade(7, tests=[Check("long", output="x" * 200_000)]))
    report = {**vars(PASSED), "lease": "l", "stdout": "y" * 200_000, "grade": grade}
    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        proxy.most_bytes, proxy.taken = most_bytes, []
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        settings = Settings(url=f"http://127.0.0.1:{proxy.server_port}", cluster_token="token")
        outbox = Outbox(tmp_path, Api(settings, "w"))

        outbox.deliver("j", report)

        proxy.shutdown()
    (taken,) = proxy.taken
    assert (taken["status"], taken.get("grade", {}).get("score")) == (status, score)
    assert outbox.leases() == []
