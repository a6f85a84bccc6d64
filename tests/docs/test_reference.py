import dataclasses
import re

import pytest

from callboard.common import limits
from callboard.settings import Settings, variable
from tools import reference
from tools.reference import markdown
from tools.reference.limits import rows, with_unit


@pytest.mark.parametrize("name", reference.PAGES)
def test_the_generated_page_is_current(name):
    is_current = (reference.FOLDER / name).read_text("utf-8") == reference.PAGES[name]()

    assert is_current, "run `make docs`"


def test_every_limit_has_a_row():
    names = {name for name in vars(limits) if name.isupper()} - {"KIB", "MIB", "GIB"}

    assert len(re.findall(r"\| \d[^|]* \|$", reference.limits.page(), re.M)) == len(names)


def test_a_limit_without_a_comment_is_refused():
    with pytest.raises(ValueError, match="LABELS needs a comment"):
        list(rows("# Slots of one worker.\nSLOTS = 1024\nLABELS = 64\n"))


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("LOG_BYTES", 4 * limits.MIB, "4 MiB"),
        ("VALUE_BYTES", 128 * limits.KIB - 1, "131,071 bytes"),
        ("WAIT_SECONDS", 3600, "1 hour"),
        ("WAIT_SECONDS", 90, "90 seconds"),
        ("URL_LENGTH", 2000, "2,000 characters"),
        ("SLOTS", 1024, "1,024"),
    ],
)
def test_a_limit_is_shown_exactly_with_its_unit(name, value, shown):
    assert with_unit(name, value) == shown


def test_the_defaults_of_settings_can_be_typed_as_shown(monkeypatch):
    shown = dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", reference.settings.page(), re.M))
    for setting in dataclasses.fields(Settings):
        name = variable(setting.name)
        monkeypatch.setenv(name, "" if shown[name] == "none" else shown[name].strip("`"))

    assert Settings.from_env() == Settings()


def test_help_text_is_not_taken_for_markup():
    cells = [markdown.prose("<id>.txt or *.py,\n  as in `*.py`"), "latest|best"]

    assert markdown.table(cells, []).splitlines()[0] == (
        r"| \<id>.txt or \*.py, as in `*.py` | latest\|best |"
    )
