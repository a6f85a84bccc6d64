from click.testing import CliRunner

from callboard.cli import main
from callboard.client.runs import Runs
from callboard.common.errors import Forbidden


def test_a_run_is_named_though_the_token_may_not_wait_for_it(monkeypatch):
    def refuse(*_, **__):
        raise Forbidden("this needs the scope 'query'")

    monkeypatch.setattr(Runs, "submit", lambda *_, **__: {"id": "r1"})
    monkeypatch.setattr(Runs, "wait", refuse)

    arguments = ["run", "submit", "cs1", "hw", "-", "--wait"]
    done = CliRunner().invoke(main, arguments, input="[{}]", env={"CALLBOARD_TOKEN": "submits"})

    assert (done.exit_code, done.stdout) == (1, "")
    assert done.stderr.startswith("Started run r1.")
