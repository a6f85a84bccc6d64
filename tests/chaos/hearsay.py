"""Copies into the history what the stand-ins have printed."""

import json
import threading

from standardwebhooks import Webhook, WebhookVerificationError

from tests.chaos import history as saw
from tests.chaos.cluster import GRADERS, RECEIVER


class Hearsay:
    def __init__(self, cluster, history):
        self._cluster = cluster
        self._history = history
        self._read_bytes = dict.fromkeys(cluster.stand_ins, 0)
        self._reading = threading.Lock()

    def catch_up(self, secret):
        """Call it often: the library takes a signature for five minutes only."""
        with self._reading:
            self._history.extend(_call(note, secret) for note in self._news(RECEIVER))
            for name in GRADERS:
                self._history.extend(map(_of_grader, self._news(name)))

    def _news(self, name):
        with self._cluster.stand_ins[name].output.open("rb") as log:
            log.seek(self._read_bytes[name])
            lines = [line for line in log if line.endswith(b"\n")]
        self._read_bytes[name] += sum(map(len, lines))
        return [json.loads(line) for line in lines if line.startswith(b"{")]


def _call(note, secret):
    try:
        is_signed = bool(Webhook(secret).verify(note["body"], note["headers"]))
    except WebhookVerificationError:
        is_signed = False
    event, message = json.loads(note["body"]), note["headers"]["webhook-id"]
    return saw.Called(message, event["type"], event["data"], is_signed, note["accepted"])


def _of_grader(note):
    if note["what"] == "refused":
        return saw.GraderRefused(note["code"], note["message"])
    if note["what"] == "handed":
        return saw.Handed(note["grader"], note["job"], tuple(note["stages"]))
    return {"reported": saw.Reported, "accepted": saw.Accepted}[note["what"]](
        note["grader"], note["job"]
    )
