"""`pytest --no-processes` skips each test at the moment that it, or a fixture, starts a process.

Real servers, sandboxes and browsers all start so, and no test needs a mark.
"""

import subprocess

import pytest
from playwright.sync_api import PlaywrightContextManager

_REASON = "it starts a process"


def pytest_addoption(parser):
    parser.addoption("--no-processes", action="store_true", help="skip tests that start a process")


def pytest_configure(config):
    if config.getoption("no_processes"):
        config.pluginmanager.register(_Skipper())
        # A test that is cut short may leave a socket open, or have been cut in another thread.
        config.addinivalue_line("filterwarnings", "ignore::ResourceWarning")
        config.addinivalue_line("filterwarnings", f"ignore:(?s).*{_REASON}")


class _Skipper:
    def __init__(self):
        self._tried = False

    def _skip(self, *_, **__):
        self._tried = True
        pytest.skip(_REASON)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(subprocess.Popen, "__init__", self._skip)
            # Cut short any later, it would leave its event loop running.
            patch.setattr(PlaywrightContextManager, "__enter__", self._skip)
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self):
        self._tried = False
        try:
            return (yield)
        finally:
            if self._tried:  # perhaps in another thread, whose exception does not reach us
                pytest.skip(_REASON)
