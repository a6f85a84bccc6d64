"""Records what a release promises: `python -m tests.compatibility.record`.

It adds today's names to `interface.txt`. For a new format, it stores a backup with what the API
said of it. Neither is ever to lose anything.
"""

import json
from pathlib import Path

from callboard.local import servers
from callboard.store import migrations, schema
from callboard.upkeep import backups
from tests.compatibility import interface
from tests.support import semester
from tests.support.api import OPERATOR_TOKEN, client_with
from tests.support.doubles import FakeClock, RecordingDispatcher
from tests.support.servers import fresh_database, running
from web.app import create_app
from web.context import Services

HERE = Path(__file__).parent
INTERFACE = HERE / "interface.txt"

_READS = [
    *("courses", "tokens", "audit", "runs", "webhooks", "workers", "models"),
    *(f"runs/{{run_id}}{part}" for part in ("", "/jobs")),
    *(f"jobs/{{job_id}}{part}" for part in ("", "/log", "/result", "/evidence", "/recipe")),
    *(f"{semester.HOMEWORK}{part}" for part in ("", "/grades", "/overrides")),
    f"{semester.HOMEWORK}/submissions?student=ada",
    *(f"{semester.PROJECT}/{part}" for part in ("policy", "extensions", "standing?student=ada")),
    f"{semester.PROJECT}/fetches",
    *(f"courses/cs3/{part}" for part in ("roster", "gradebook", "lti", "lti/scores")),
    "lti/platforms",
    "workers/broken",
    "models/{name}/history",
]


def record_format(backup):
    with running(servers.mongodb) as server, fresh_database(server, semester.SETTINGS) as store:
        schema.prepare(store)
        app = create_app(Services(store, RecordingDispatcher(), clock := FakeClock()))
        ids = semester.fill(app, clock)
        operator = client_with(app, OPERATOR_TOKEN)
        routes = [f"/api/v2/{read.format(**ids)}" for read in _READS]
        replies = {route: operator.get(route).json for route in routes}
        assert not [route for route in routes if "error" in replies[route]], replies
        backups.back_up(store, backup, now=clock())
    said = {"now": clock().isoformat(), "replies": replies}
    backup.with_suffix(".json").write_text(json.dumps(said, indent=1) + "\n")


if __name__ == "__main__":
    before = INTERFACE.read_text().splitlines() if INTERFACE.exists() else []
    INTERFACE.write_text("".join(f"{line}\n" for line in sorted({*before, *interface.lines()})))
    if not (backup := HERE / f"format-{migrations.FORMAT}.zip").exists():
        record_format(backup)
