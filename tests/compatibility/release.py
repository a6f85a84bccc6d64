"""An earlier release, installed from the git history into an environment of its own."""

import io
import json
import os
import shlex
import shutil
import subprocess
import sysconfig
import venv
import zipfile
from contextlib import contextmanager
from pathlib import Path

import click

from callboard import client
from callboard.local.servers import socket_folder
from callboard.local.system import without_settings
from callboard.processes.readiness import wait_until_ready
from callboard.processes.supervisor import Child
from tests.support.paths import ROOT
from tests.support.programs import cannot_run, needed

LAST_RELEASE = "87a6c84"
PATIENCE = 60

_PACKAGES = ["callboard", "tasks", "web", "workers"]
_CLIENT_PROGRAM = Path(__file__).with_name("client_program.py")


class Release:
    """It borrows today's libraries, so one that only the release needs belongs in `[test]`."""

    def __init__(self, commit, folder):
        archive = [needed("git"), "archive", "--format=zip", commit, *_PACKAGES]
        made = subprocess.run(archive, cwd=ROOT, capture_output=True)
        if made.returncode:
            cannot_run(f"release {commit} is not in the git history: {made.stderr.decode()}")
        venv.create(folder, symlinks=True)
        self.python = str(folder / "bin" / "python")
        self.packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
        with zipfile.ZipFile(io.BytesIO(made.stdout)) as files:
            files.extractall(self.packages)
        # Python reads no `.pth` file in a folder named so, and one of those leads to our source.
        (self.packages / "libraries.pth").write_text(str(Path(click.__file__).parents[1]))

    def command(self, *arguments):
        return [self.python, "-P", "-m", "callboard", *map(str, arguments)]

    def run(self, *arguments, env):
        """What its `callboard ARGUMENTS` printed."""
        command = self.command(*arguments)
        return subprocess.check_output(command, env=environment(env), text=True)

    @contextmanager
    def client(self, env):
        """Its `callboard.client.Client`, in a process of its own. Iterators come back as lists."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [self.python, "-P", _CLIENT_PROGRAM]
        with subprocess.Popen(command, env=environment(env), **pipes) as program:
            try:
                yield _Remote(program)
            finally:
                program.kill()


def environment(settings):
    """With no other path to modules, and with bytecode, or each process would compile it all."""
    unwanted = {"PYTHONPATH", "PYTHONDONTWRITEBYTECODE"}
    inherited = {name: value for name, value in without_settings().items() if name not in unwanted}
    return inherited | settings


@contextmanager
def running(name, command, settings, home):
    child = Child(name, command, env=environment(settings), cwd=home, output=home / f"{name}.log")
    child.start()
    try:
        yield child
    finally:
        child.stop(PATIENCE)
        print(child.output.read_text())


@contextmanager
def up(name, command, folder, settings):
    """Gives the variables of its `env` file."""
    try:
        with running(name, [*command, "--dir", str(folder)], settings, folder.parent) as child:
            wait_until_ready(name, (folder / "env").exists, [child])
            yield dict(line.split("=", 1) for line in shlex.split((folder / "env").read_text()))
    finally:
        shutil.rmtree(socket_folder(folder), ignore_errors=True)


class _Remote:
    def __init__(self, program, *path):
        self._program = program
        self._path = path

    def __getattr__(self, name):
        return _Remote(self._program, *self._path, name)

    def __call__(self, *arguments, **keywords):
        call = json.dumps([".".join(self._path), arguments, keywords], default=os.fspath)
        print(call, file=self._program.stdin, flush=True)
        answer = json.loads(self._program.stdout.readline())
        if "refusal" in answer:
            raise getattr(client, answer["refusal"])(answer["message"])
        return answer["value"]
