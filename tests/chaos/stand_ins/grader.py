"""grader.py http|ws NAME HOST:PORT TOKEN: a grader that speaks one of Broadway's protocols.

It runs a stage's entrypoint as a plain process. Broadway's own graders exit at the first error;
this one drops what it holds and starts afresh, as they do under a supervisor.
"""

import itertools
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException

import websocket

_CALL_SECONDS = 10
_PAUSE_SECONDS = 0.3
_PING_SECONDS = 1
_QUEUE_EMPTY = 498
_IDS = 3  # an id is refused until its last holder has expired, which takes a socket's 20 s


class Refused(Exception):
    def __init__(self, code, message):
        note("refused", code=str(code), message=message)


_BROKEN = (Refused, OSError, HTTPException, websocket.WebSocketException)


def note(what, **details):
    os.write(1, f"{json.dumps({'what': what, **details})}\n".encode())


def grade(grader, job):
    note("handed", grader=grader, job=job["grading_job_id"], stages=job["stages"])
    results, printed = [], []
    for stage in job["stages"]:
        env = {name: str(value) for name, value in (os.environ | stage["env"]).items()}
        ran = subprocess.run(stage["entrypoint"], env=env, capture_output=True, text=True)
        success = ran.returncode == 0
        results.append({"data": {"ExitCode": ran.returncode}, "killed": False, "success": success})
        printed.append(ran.stdout)
        if not success:
            break
    note("reported", grader=grader, job=job["grading_job_id"])
    result = {"success": success, "results": results, "logs": {"stdout": "\n".join(printed)}}
    return {"grading_job_id": job["grading_job_id"], **result}


@contextmanager
def repeating(beat, seconds):
    """In a thread. Gives an event that is set once it has failed."""
    ended = threading.Event()

    def repeat():
        try:
            while not ended.wait(seconds):
                beat()
        except _BROKEN:
            ended.set()

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield ended
    finally:
        ended.set()


def poll(grader, address, headers):
    def call(method, route, body=None):
        with closing(HTTPConnection(address, timeout=_CALL_SECONDS)) as web:
            sent = headers | {"Content-Type": "application/json"}
            web.request(method, f"/api/v1/{route}/{grader}", body and json.dumps(body), sent)
            reply = web.getresponse()
            text = reply.read().decode()
        if reply.status not in (200, _QUEUE_EMPTY):
            raise Refused(reply.status, text)
        return json.loads(text)["data"] if text and reply.status == 200 else None

    interval = call("POST", "worker", {"hostname": grader})["heartbeat"]
    with repeating(lambda: call("POST", "heartbeat"), interval) as ended:
        while not ended.is_set():
            if job := call("GET", "grading_job"):
                call("POST", "grading_job", grade(grader, job))
                note("accepted", grader=grader, job=job["grading_job_id"])
            else:
                time.sleep(_PAUSE_SECONDS)


def listen(grader, address, headers):
    def say(kind, args):
        socket.send(json.dumps({"type": kind, "args": args}))

    def hear():
        opcode, said = socket.recv_data()
        if opcode == websocket.ABNF.OPCODE_CLOSE:
            raise Refused(int.from_bytes(said[:2]), said[2:].decode())
        return json.loads(said)

    url = f"ws://{address}/api/v1/worker_ws/{grader}"
    with closing(websocket.create_connection(url, _CALL_SECONDS, header=headers)) as socket:
        say("register", {"hostname": grader})
        if hear()["success"]:
            socket.settimeout(None)
            with repeating(socket.ping, _PING_SECONDS):
                while True:
                    say("job_result", grade(grader, hear()))


def main(protocol, name, address, token):
    work = {"http": poll, "ws": listen}[protocol]
    for number in itertools.cycle(range(_IDS)):
        try:
            work(f"{name}-{number}", address, {"Authorization": f"Bearer {token}"})
        except _BROKEN:
            time.sleep(_PAUSE_SECONDS)


if __name__ == "__main__":
    main(*sys.argv[1:])
