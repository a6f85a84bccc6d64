"""An autograder's or a model's `requirements.txt`, installed once for the image "host"."""

import dataclasses
import hashlib
import importlib.util
import re
import shutil
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from callboard.common import limits
from callboard.formats.autograders.spec import REQUIREMENTS, SOURCE
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Status
from callboard.protocol.stages import HOST_IMAGE, Stage
from workers.autograding import pip_settings
from workers.cache import Cache
from workers.sandbox import Sandbox, Workspace
from workers.sandbox.bwrap_command import SYSTEM_PATH

ENVIRONMENT = "/opt/callboard/environment"

_LENT_PIP = "/opt/callboard/pip/pip"
# Debian's Python comes without pip, so this program's own is lent where there is one.
_INSTALL = f"""
if [ -d {_LENT_PIP} ]; then
    python3 -m venv --system-site-packages --without-pip {ENVIRONMENT}; pip={_LENT_PIP}
else
    python3 -m venv --system-site-packages {ENVIRONMENT}; pip="-m pip"
fi
exec {ENVIRONMENT}/bin/python $pip install --no-input --no-cache-dir -r {REQUIREMENTS}
"""
_NETWORK_TROUBLE = re.compile(r"Retrying \(|ConnectionError|timed out|SSLError")
_FAILURE_STANDS_SECONDS = 30  # so that a class does not try a broken file once for each student


class NotInstalled(Exception):
    def __init__(self, report: Report) -> None:
        self.report = report


class Environments:
    def __init__(self, directory: Path, installer: Sandbox, *, networking: bool) -> None:
        """`installer` runs pip, and never a student's code."""
        self._cache = Cache(directory)
        self._installer = installer
        self._networking = networking
        self._failures: dict[str, tuple[float, Report]] = {}

    @contextmanager
    def get(
        self, bundle_sha256: str, source: Path, stop: threading.Event, lines: Sequence[str] = ()
    ) -> Iterator[Path]:
        """The environment's folder, to bind at `ENVIRONMENT`. Raises `NotInstalled`.

        `lines` stand for a `requirements.txt` that the bundle lacks.
        """
        python = Path(shutil.which("python3", path=SYSTEM_PATH) or "/").resolve()
        key = hashlib.sha256(f"{bundle_sha256} {python}".encode()).hexdigest()

        def fill(folder: Path) -> None:
            until, report = self._failures.get(key, (0, None))
            if report is None or time.monotonic() > until:
                report = self._install(source, lines, folder, stop)
                if report.status is Status.GRADER_ERROR:
                    self._failures[key] = (time.monotonic() + _FAILURE_STANDS_SECONDS, report)
            if not report.success:
                raise NotInstalled(report)

        with self._cache.unchanged_entry(key, fill) as folder:
            yield folder

    def _install(
        self, source: Path, lines: Sequence[str], folder: Path, stop: threading.Event
    ) -> Report:
        folder.mkdir()
        with self._installer.workspace() as workspace:
            workspace.bind(folder, ENVIRONMENT, writable=True)
            copy = shutil.copytree(source, workspace.add_folder(SOURCE), dirs_exist_ok=True)
            if lines:
                (copy / REQUIREMENTS).write_text("\n".join(lines), "utf-8")
            workspace.working_directory = SOURCE
            _lend_pip(workspace)
            settings = pip_settings.online if self._networking else pip_settings.offline
            stage = Stage(
                HOST_IMAGE,
                env=settings(workspace) | {"TMPDIR": "/job", "PIP_DISABLE_PIP_VERSION_CHECK": "1"},
                entrypoint=("/bin/sh", "-ec", _INSTALL),
                networking=self._networking,
                timeout=limits.INSTALL_SECONDS,
                disk=str(limits.INSTALL_BYTES),
            )
            report = self._installer.run([stage], workspace, stop=stop)
        folder.chmod(0o755)  # a stage's folders are open to every user, and this one stays
        return report if report.success else self._blamed(report)

    def _blamed(self, report: Report) -> Report:
        """Whatever went wrong, it is not the student's doing."""
        status = report.status
        if status not in (Status.CANCELLED, Status.HOST_ERROR):
            # Offline, a requirement that needs the network is the autograder's fault.
            cut_off = self._networking and _NETWORK_TROUBLE.search(report.stderr)
            is_machines = cut_off or "No space left" in report.stderr or status is Status.TIMED_OUT
            status = Status.HOST_ERROR if is_machines else Status.GRADER_ERROR
        why = report.stderr.strip().rpartition("\n")[2] or report.detail
        offline = "" if self._networking else " on a worker that installs offline"
        detail = f"{REQUIREMENTS} could not be installed{offline}: {why}"
        return dataclasses.replace(report, status=status, detail=detail, stages=[])


def in_environment(stage: Stage) -> Stage:
    if stage.image != HOST_IMAGE:
        return stage
    search = f"{ENVIRONMENT}/bin:{stage.env.get('PATH', SYSTEM_PATH)}"
    return dataclasses.replace(stage, env={**stage.env, "PATH": search})


def _lend_pip(workspace: Workspace) -> None:
    if (found := importlib.util.find_spec("pip")) and found.origin:
        workspace.bind(Path(found.origin).parent, _LENT_PIP)
