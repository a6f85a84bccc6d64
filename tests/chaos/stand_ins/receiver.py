"""receiver.py PORT: a course's server, which notes each call of a webhook before it answers."""

import json
import os
import random
import sys
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_REFUSED_SHARE = 0.05


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        length = int(self.headers["Content-Length"])
        with suppress(OSError):  # the sender was killed, or gave up
            if len(body := self.rfile.read(length)) == length:
                self._answer(body.decode(), accepted=random.random() > _REFUSED_SHARE)

    def _answer(self, body, accepted):
        note = {"headers": dict(self.headers), "body": body, "accepted": accepted}
        os.write(1, f"{json.dumps(note)}\n".encode())
        self.send_response(204 if accepted else 503)
        self.end_headers()

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
