from datetime import UTC, datetime

import pytest

from callboard.documents import pack
from callboard.errors import Invalid
from callboard.models.records import Version
from callboard.predictions.routes import Route


def test_a_call_for_one_runtime_is_refused_while_a_replica_of_another_may_answer():
    now = datetime(2026, 1, 1, tzinfo=UTC)
    versions = {
        number: Version(f"id-{number}", number, now, packed_spec=pack({"runtime": runtime}))
        for number, runtime in {1: "python", 2: "embedding"}.items()
    }
    rolling = Route("id", "m", "DEPLOYING", versions, frozenset(versions), ready=(1, 2))

    with pytest.raises(Invalid, match="has the runtime 'python'"):
        rolling.spec(None, ["embedding"])
    assert rolling.spec(2, ["embedding"]) == {"runtime": "embedding"}
