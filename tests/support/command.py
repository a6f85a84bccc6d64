import pytest
from click.testing import CliRunner

from callboard.cli import main
from callboard.processes import programs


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
