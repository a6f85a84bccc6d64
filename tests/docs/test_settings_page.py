import dataclasses
import re

from callboard.settings import Settings, variable
from tests.support.paths import ROOT

PAGE = ROOT / "docs" / "settings.md"
DEFAULTS = dict(re.findall(r"^\| `(CALLBOARD_\w+)` \| (.*?) \|", PAGE.read_text("utf-8"), re.M))


def test_the_page_has_a_row_for_every_setting_and_no_other():
    assert set(DEFAULTS) == {variable(setting.name) for setting in dataclasses.fields(Settings)}


def test_the_defaults_on_the_page_are_the_real_ones(monkeypatch):
    with_default = [each.name for each in dataclasses.fields(Settings) if each.default]
    for name in map(variable, with_default):
        assert DEFAULTS[name].startswith("`"), f"{name} has a default"
        monkeypatch.setenv(name, DEFAULTS[name].split("`")[1])
    assert Settings.from_env() == Settings()
