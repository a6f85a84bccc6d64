"""Stand-ins for single-threaded tests of rules and routes."""

from datetime import UTC, datetime, timedelta

import fakeredis

from tasks.app import make_app
from tasks.dispatch import Dispatcher


class FakeClock:
    def __init__(self):
        self.now = datetime(2026, 1, 1, tzinfo=UTC)

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += timedelta(seconds=seconds)
        return self.now


class RecordingDispatcher(Dispatcher):
    """Keeps what would have been sent."""

    def __init__(self):
        super().__init__(make_app("memory://"), fakeredis.FakeRedis())
        self.sent = []

    def send(self, messages):
        self.sent.extend(messages)
