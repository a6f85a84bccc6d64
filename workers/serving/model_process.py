"""A Python model in a process of its own, where none of the replica's packages is in its way."""

import faulthandler
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from workers.serving import model_code
from workers.serving.runtime import AlreadyLogged


class ModelProcess:
    """Has the methods of `ModelCode`. It is in the replica's process group, and so ends with it."""

    def __init__(self, python: str | None, folder: Path, kind: str) -> None:
        """Without a `python` of the model's own, it runs in the replica's."""
        (their_calls, calls), (replies, their_replies) = os.pipe(), os.pipe()
        theirs = [their_calls, their_replies]
        self._process = subprocess.Popen(
            [python or sys.executable, "-u", model_code.__file__, *map(str, theirs), kind],
            stdin=subprocess.DEVNULL,
            cwd=folder,
            env=_variables_for(Path(python)) if python else None,
            pass_fds=theirs,
        )
        for pipe in theirs:
            os.close(pipe)
        self._calls, self._replies = os.fdopen(calls, "w"), os.fdopen(replies)
        self._follower = threading.Thread(target=self._end_as_it_does, daemon=True)
        self._follower.start()
        self._reply()

    def takes_batches(self) -> bool:
        return bool(self._call("takes_batches"))

    def predict(self, payloads: list[Any]) -> list[Any]:
        return list(self._call("predict", payloads))

    def check_health(self) -> None:
        self._call("check_health")

    def _call(self, method: str, *arguments: object) -> Any:
        with suppress(BrokenPipeError):
            self._calls.write(json.dumps([method, arguments]) + "\n")
            self._calls.flush()
        return self._reply()

    def _reply(self) -> Any:
        if not (line := self._replies.readline()).endswith("\n"):
            self._follower.join()  # a death is no answer: the request must be sent again
        reply = json.loads(line)
        if "error" in reply:
            raise AlreadyLogged(reply["error"])
        return reply["value"]

    def _end_as_it_does(self) -> None:
        """So that the agent sees one crash, with its true signal or status."""
        if (code := self._process.wait()) < 0:
            faulthandler.disable()
            signal.raise_signal(-code)
        os._exit(code if code >= 0 else 128 - code)  # this process may catch or ignore that signal


def _variables_for(python: Path) -> dict[str, str]:
    """As if its environment were activated."""
    kept = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONHOME")}
    search = os.pathsep.join([str(python.parent), *os.get_exec_path()])
    return kept | {"PATH": search, "VIRTUAL_ENV": str(python.parents[1]), "PYTHONNOUSERSITE": "1"}
