import json

import pytest

from callboard.common import archives
from callboard.formats.models import package
from callboard.protocol.prediction_wire import OK, Form, Request
from workers.serving import batching, runtime


def spec_of(source, **options):
    with package.pack(str(source), options) as packed, packed.open("rb") as zipped:
        return package.inspect(zipped, options)


class Loaded:
    """A runtime in the test's own process."""

    def __init__(self, folder, **options):
        self.spec = spec_of(folder, **options)
        self.runtime = runtime.load(self.spec, folder)

    def answers(self, *payloads):
        requests = [
            Request(str(n), Form.JSON, False, 1, json.dumps(payload).encode())
            for n, payload in enumerate(payloads)
        ]
        finished = map(self._finished, batching.answer(self.runtime, requests))
        return sorted(finished, key=lambda it: int(it.id))

    def batch(self, *payloads):
        """Each one's output, or its error as `code: message`."""
        return [
            json.loads(it.body) if it.outcome == OK else f"{it.outcome}: {it.body.decode()}"
            for it in self.answers(*payloads)
        ]

    def _finished(self, result):
        if not isinstance(result, batching.LargeRequest):
            return result
        return next(filter(None, (result.advance(self.runtime) for _ in range(len(result.slices)))))

    def __call__(self, payload):
        return self.batch(payload)[0]


@pytest.fixture(name="spec_of")
def _spec_of():
    return spec_of


@pytest.fixture
def load():
    return Loaded


@pytest.fixture
def load_packed(tmp_path_factory):
    """From what `model add` would store, for a source that is converted or quantized."""

    def load(source, **options):
        folder = tmp_path_factory.mktemp("stored")
        with package.pack(str(source), options) as packed:
            archives.unpack(packed, folder, package.BOUNDS)
        return Loaded(folder, **options)

    return load
