import threading

import pytest
from click.testing import CliRunner
from werkzeug.serving import make_server

from callboard.cli import main
from callboard.processes import programs
from tests.support.api import OPERATOR_TOKEN


@pytest.fixture
def callboard(tmp_path, monkeypatch):
    """Runs the command in this process, in a folder and with a cache of the test's own."""
    bwrap = programs.find("bwrap")
    monkeypatch.setenv("PATH", str(bwrap.parent), prepend=":")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def command(app, tmp_path, monkeypatch):
    """Runs the command as the operator of `app`, which one thread of this process serves."""
    server = make_server("127.0.0.1", 0, app)
    serving = threading.Thread(target=server.serve_forever, args=[0.01])
    serving.start()
    monkeypatch.setenv("CALLBOARD_URL", f"http://127.0.0.1:{server.port}")
    monkeypatch.setenv("CALLBOARD_TOKEN", OPERATOR_TOKEN)
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, typed=None):
        words = list(map(str, arguments))
        result = CliRunner().invoke(main, words, input=typed, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    yield run
    server.shutdown()
    serving.join()
