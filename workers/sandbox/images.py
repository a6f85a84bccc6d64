"""Images built once from a base image, a folder and a set-up command."""

import contextlib
import dataclasses
import fcntl
import hashlib
import json
import tarfile
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

from callboard.common import limits
from callboard.protocol.stages import Stage
from workers.sandbox import daemon
from workers.sandbox.containers import DockerRunner
from workers.sandbox.endings import Ending, StageResult, Stopped
from workers.sandbox.output import OnOutput
from workers.sandbox.watch import TICK_SECONDS, Watch
from workers.sandbox.workspace import Workspace

_REPOSITORY = "localhost/callboard-setup"

# By image: when its build last failed, and how.
Failures = dict[str, tuple[float, StageResult]]


class ImageBuild:
    """Has a runner's `run`, which leaves an image behind if the stage succeeds."""

    def __init__(
        self, runner: DockerRunner, records: Path, failures: Failures, folder: Path, at: str
    ) -> None:
        self.name: str | None = None
        self._runner = runner
        self._records = records  # a file for each image: its lock, and when it was last used
        self._failures = failures
        self._asked_at = time.monotonic()
        self._folder = folder
        self._at = at

    def run(self, stage: Stage, workspace: Workspace, watch: Watch, emit: OnOutput) -> StageResult:
        api = self._runner.daemon.api
        with daemon.faults():
            base = self._runner.daemon.image(stage.image, watch.stop)
            if user := base["Config"].get("User"):
                stage = _then_giving(stage, PurePosixPath(self._at).parent, user)
            key = self._key(stage, base)
            with self._alone(key, watch.stop):
                result = StageResult.nothing_to_do()
                if not self._runner.daemon.find(f"{_REPOSITORY}:{key}"):
                    result = self._build_unless_failed(key, stage, workspace, watch, emit)
            self._remove_least_used(api)
        self.name = f"{_REPOSITORY}:{key}"
        return result

    def _build_unless_failed(
        self, key: str, stage: Stage, workspace: Workspace, watch: Watch, emit: OnOutput
    ) -> StageResult:
        """Jobs that waited for a build share its failure: trying in turn would outlast a lease."""
        failed_at, result = self._failures.get(key, (0, None))
        if result is None or failed_at < self._asked_at:
            result = self._build(key, stage, workspace, watch, emit)
            if not result.success and result.ending is not Ending.CANCELLED:
                self._failures[key] = (time.monotonic(), result)
        return result

    def _build(
        self, key: str, stage: Stage, workspace: Workspace, watch: Watch, emit: OnOutput
    ) -> StageResult:
        api = self._runner.daemon.api
        workspace.working_directory = self._at
        with self._runner.container(stage, workspace, watch, user="0") as (container, base):
            with self._archive(workspace) as archive:
                api.put_archive(container, "/", archive)
            result = watch.judged(self._runner.run_container(container, watch, emit))
            if result.success:
                self._runner.daemon.patient_api.commit(
                    container, _REPOSITORY, key, changes=_restoring(base["Config"])
                )
        return result

    def _key(self, stage: Stage, base: daemon.Image) -> str:
        recipe: list[object] = [base["Id"], stage.entrypoint, sorted(stage.variables), self._at]
        for path in sorted(self._folder.rglob("*")):
            recipe += [str(path.relative_to(self._folder)), path.lstat().st_mode & 0o170100]
            if path.is_symlink():
                recipe.append(str(path.readlink()))
            elif path.is_file():
                with path.open("rb") as file:
                    recipe.append(hashlib.file_digest(file, "sha256").hexdigest())
        return hashlib.sha256(json.dumps(recipe).encode()).hexdigest()

    @contextlib.contextmanager
    def _archive(self, workspace: Workspace) -> Iterator[IO[bytes]]:
        with tempfile.TemporaryFile(dir=workspace.path) as file:
            with tarfile.open(fileobj=file, mode="w") as archive:
                archive.add(self._folder.resolve(), self._at.lstrip("/"), filter=_owned_by_root)
            file.seek(0)
            yield file

    @contextlib.contextmanager
    def _alone(self, key: str, stop: threading.Event) -> Iterator[None]:
        self._records.mkdir(exist_ok=True)
        with (self._records / key).open("w") as record:
            while True:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(record, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                if stop.wait(TICK_SECONDS):
                    raise Stopped
            yield

    def _remove_least_used(self, api: Any) -> None:
        # The daemon refuses while a container uses the image, and another slot may be here too.
        with contextlib.suppress(OSError):
            records = sorted(self._records.iterdir(), key=lambda path: path.stat().st_mtime_ns)
            for record in records[: -limits.BUILT_IMAGES]:
                if self._runner.daemon.find(name := f"{_REPOSITORY}:{record.name}"):
                    api.remove_image(name)
                record.unlink()


def _then_giving(stage: Stage, folder: PurePosixPath, user: str) -> Stage:
    """The set-up runs as root, and jobs as the image's own user."""
    script = 'user=$1 folder=$2; shift 2; "$@"; chown -R "$user" "$folder"'
    entrypoint = ("sh", "-ec", script, "sh", user, str(folder), *stage.entrypoint)
    return dataclasses.replace(stage, entrypoint=entrypoint)


def _restoring(base: daemon.ImageConfig) -> list[str]:
    """A commit would keep the set-up command as the image's entrypoint."""
    return [
        f"ENTRYPOINT {json.dumps(base.get('Entrypoint') or [])}",
        f"CMD {json.dumps(base.get('Cmd') or [])}",
        f"WORKDIR {base.get('WorkingDir') or '/'}",
        f"USER {base.get('User') or '0'}",
    ]


def _owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    return member
