"""The baselines' Flask routes, under the same server as web: one gunicorn process with gevent."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flask import Flask, Response, jsonify, request

from callboard.common.ids import random_id
from callboard.local.system import System
from callboard.processes import ports
from callboard.processes.supervisor import dying_with_parent
from callboard.settings import Settings
from callboard.store import Store


def create_app() -> Flask:
    app = Flask(__name__)
    counters = Store.connect(Settings.from_env()).db["bare"]

    @app.post("/empty")
    def empty() -> str:
        return ""

    @app.post("/api/v1/heartbeat/<grader>")
    @app.route("/api/v1/grading_job/<grader>", methods=["GET", "POST"])
    def job(grader: str) -> Response:
        """The least that a grader's call could cost: one journaled update."""
        result = request.get_json(force=True) if request.method == "POST" else None
        counters.update_one({"_id": grader}, {"$inc": {"calls": 1}}, upsert=True)
        handed = {"grading_job_id": random_id(), "stages": [{"image": "a:3", "env": {}}]}
        return jsonify(status="success", data=None if result else handed)

    return app


@contextmanager
def serving(system: System) -> Iterator[str]:
    """Beside the system, on its MongoDB. Gives the URL."""
    with ports.bind("127.0.0.1", 0) as listener:
        listener.listen()
        command = [sys.executable, "-m", "gunicorn", "--worker-class", "gevent"]
        command += ["--bind", f"fd://{listener.fileno()}", "--keep-alive", "75"]
        command += ["--log-level", "error", "--no-control-socket", f"{__name__}:create_app()"]
        with subprocess.Popen(
            dying_with_parent(command),
            cwd=Path(__file__).parents[1],
            env=system.env,
            pass_fds=[listener.fileno()],
        ) as server:
            try:
                yield ports.url_of(listener)
            finally:
                server.terminate()
