"""A user's program, run by an earlier release's Python: a call on each line in, its answer out."""

import json
import os
import sys
from collections.abc import Iterator
from operator import attrgetter

from celery import Celery

from callboard.client import CallboardError, Client


class Program(Client):
    def submit_through_celery(self, **arguments):
        broker = os.environ["CALLBOARD_BROKER_URL"]
        with Celery(broker=broker, backend=broker) as app:
            sent = app.send_task("callboard.submit_run", kwargs=arguments, queue="submit")
            return sent.get(timeout=60)


if __name__ == "__main__":
    with Program() as program:
        for line in sys.stdin:
            method, arguments, keywords = json.loads(line)
            try:
                value = attrgetter(method)(program)(*arguments, **keywords)
                answer = {"value": list(value) if isinstance(value, Iterator) else value}
            except CallboardError as error:
                answer = {"refusal": type(error).__name__, "message": str(error)}
            print(json.dumps(answer), flush=True)
