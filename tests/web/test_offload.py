"""Web goes on answering, and stamping receipts, whatever is being unpacked."""

import io
import random
import socket
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import pytest
import urllib3

from callboard.common.clock import utcnow
from callboard.common.errors import Invalid
from tests.support.api import OPERATOR_TOKEN
from tests.support.classes import SHELL_AUTOGRADER, write_tree, zipped
from tests.support.processes import is_gone
from tests.support.waiting import wait_until

ROUTE = "/api/v2/courses/cs1/assignments/hw/submissions?filename=work.zip&student="
AUTHORIZATION = {"Authorization": f"Bearer {OPERATOR_TOKEN}"}
IMPATIENT_WEB = """
import socket, sys
from callboard.common import limits
from web.server import serve
limits.BODY_PAUSE_SECONDS = 1
serve(socket.socket(fileno=int(sys.argv[1])), 1)
"""


@pytest.fixture(scope="module", autouse=True)
def _assignment(fleet, tmp_path_factory):
    fleet.start_worker("w", slots=2)
    fleet.client.courses.create("cs1")
    autograder = write_tree(tmp_path_factory.mktemp("hw"), SHELL_AUTOGRADER)
    fleet.client.submissions.put_autograder("cs1", "hw", autograder)


def hand_in(fleet, student, data):
    with urllib3.PoolManager(headers=AUTHORIZATION, retries=False, timeout=60) as http:
        return http.request("POST", fleet.url + ROUTE + student, body=data)


def offloaded(fleet):
    return [it for it in fleet.processes("web") if "web.offload_process" in it.cmdline()]


def frozen_at_work(fleet, threads, data):
    """Ada's upload, which takes as long to unpack as the test likes."""
    frozen, *others = offloaded(fleet)
    for process in others:  # so that the next request gets a new one
        process.kill()
    wait_until(lambda: all(map(is_gone, others)), "them to die")
    frozen.suspend()
    reply = threads.submit(hand_in, fleet, "ada", data)

    def is_whole():
        files = [Path(file.path) for it in fleet.processes("web")[:2] for file in it.open_files()]
        return any(
            it.name.startswith("callboard-") and it.stat().st_size == len(data) for it in files
        )

    wait_until(is_whole, "the upload's last byte")
    return frozen, reply


def nested_zip():
    parts = {f"{number}.zip": zipped({f"{number}.txt": "x"}) for number in range(1000)}
    return zipped({**parts, "last.zip": zipped({"answer.sh": "echo 7"})})


def large_zip():
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr("answer.sh", "echo 7")
        archive.writestr("data.bin", random.Random(0).randbytes(50_000_000))
    return out.getvalue()


@pytest.mark.parametrize("make", [nested_zip, pytest.param(large_zip, marks=pytest.mark.slow)])
def test_a_heavy_upload_makes_nobody_late(fleet, make):
    with ThreadPoolExecutor(1) as threads:
        frozen, heavy = frozen_at_work(fleet, threads, make())
        try:
            classmate = hand_in(fleet, "bob", zipped({"answer.sh": "echo 10"}))
            due = utcnow()
            assert not heavy.done()
        finally:
            frozen.resume()

    for reply, score in ((classmate, 10), (heavy.result(), 7)):
        finished = {"_id": reply.json()["id"], "state": "finished"}
        job = wait_until(lambda: fleet.store.jobs.find_one(finished), "its result")  # noqa: B023
        assert job["result"]["score"] == score
        assert datetime.fromisoformat(job["submission"]["received_at"]) <= due
    assert fleet.store.workers.find_one()["health"]["failures"] == []


def test_a_refusal_comes_back_as_it_was_raised(fleet, tmp_path):
    (tmp_path / "empty.sh").touch()
    with pytest.raises(Invalid, match="the submission is empty"):
        fleet.client.submissions.submit("cs1", "hw", "ada", tmp_path / "empty.sh")


def test_the_death_of_its_process_gives_503_and_the_next_try_works(fleet):
    work = zipped({"answer.sh": "echo 1"})
    with ThreadPoolExecutor(1) as threads:
        frozen, reply = frozen_at_work(fleet, threads, work)
        frozen.kill()

    assert reply.result().status == 503
    assert hand_in(fleet, "ada", work).status == 201


def test_a_stalled_upload_is_told_so_and_closed(fleet):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-c", IMPATIENT_WEB, str(listener.fileno())]
        web = subprocess.Popen(command, env=fleet.env, pass_fds=[listener.fileno()])
        try:
            with socket.create_connection(listener.getsockname(), timeout=30) as client:
                head = f"POST {ROUTE}ada HTTP/1.1\r\nHost: h\r\nContent-Length: 1000000\r\n"
                client.sendall(f"{head}Authorization: Bearer {OPERATOR_TOKEN}\r\n\r\nPK".encode())
                with client.makefile("rb") as replies:
                    answer = replies.read()  # to the connection's end
        finally:
            web.terminate()
            web.wait()

    assert answer.startswith(b"HTTP/1.1 408")
    assert b"came for 1 s" in answer


def test_a_hand_in_does_not_wait_for_converters_that_it_has_no_use_for():
    loaded = "import sys, web.offload_process, web.offloaded; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", loaded], text=True).split()

    assert "callboard.grading.own_submissions" in modules
    assert not {"bs4", "markdown_it", "flask"} & set(modules)
