import pytest

from callboard.common.errors import Invalid
from callboard.settings import Settings


def test_variables_are_parsed_and_an_empty_one_is_unset(monkeypatch):
    monkeypatch.setenv("CALLBOARD_HEARTBEAT_INTERVAL", "0.5")
    monkeypatch.setenv("CALLBOARD_MAX_ATTEMPTS", "")

    settings = Settings.from_env()

    assert (settings.heartbeat_interval, settings.max_attempts) == (0.5, 3)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CALLBOARD_HEARTBEAT_INTERVAL", "soon"),
        ("CALLBOARD_HEARTBEAT_INTERVAL", "nan"),
        ("CALLBOARD_MAX_ATTEMPTS", "0"),
        ("CALLBOARD_URL", "localhost:1470"),
        ("CALLBOARD_URL", "http://localhost:99999"),
        ("CALLBOARD_URL", "http://["),
        ("CALLBOARD_BROKER_URL", "redis://:s3cret/half@localhost"),
        ("CALLBOARD_WORKER_BROKER_URL", "rediss://localhost/callboard"),
        ("CALLBOARD_TOKEN", "two words"),
    ],
)
def test_a_wrong_value_is_refused_by_name(monkeypatch, name, value):
    monkeypatch.setenv(name, value)

    with pytest.raises(Invalid, match=name) as refusal:
        Settings.from_env()

    assert "s3cret" not in str(refusal.value)


def test_printing_settings_shows_no_secret():
    settings = Settings(token="s3cret", cluster_token="s3cret", broker_url="redis://:s3cret@host")

    assert "s3cret" not in repr(settings)
