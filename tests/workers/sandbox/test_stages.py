import pytest

from callboard.common.errors import Invalid
from callboard.protocol.stages import Stage, StageSchema, needs, parse_size


def test_a_stage_has_broadways_defaults_but_a_host_stage_has_no_network():
    stage = Stage.from_config({"image": "alpine"})

    assert (stage.networking, stage.privileged, stage.logs) == (True, False, True)
    assert (stage.hostname, stage.timeout, stage.memory_bytes) == ("container", 30, 2 << 30)
    assert not Stage.from_config({"image": "host", "entrypoint": ["true"]}).networking


def test_the_schema_gives_back_exactly_what_it_was_given():
    config = {"image": "alpine", "timeout": 5, "env": {"a.b": [1, None], "$c": None}}

    assert StageSchema().load(config) == config


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("image", ""),
        ("command", ["true"]),
        ("entrypoint", "true"),
        ("entrypoint", []),
        ("env", []),
        ("networking", "false"),
        ("privileged", True),
        ("hostname", "a\n"),
        ("timeout", "5"),
        ("timeout", 0),
        ("timeout", float("nan")),
        ("timeout", 10**400),
        ("memory", 512),
        ("memory", "lots"),
        ("memory", "512"),
        ("cpuset_cpus", "3-1"),
        ("cpuset_cpus", "0-99999"),
        ("processes", True),
        ("disk", None),
    ],
)
def test_a_wrong_field_is_named(key, value):
    with pytest.raises(Invalid, match=f"^{key}: "):
        Stage.from_config({"image": "host", "entrypoint": ["true"], key: value})


@pytest.mark.parametrize("text", ["1536m", "1.5g", "1.5 GiB", "1536MB", "1610612736"])
def test_sizes_are_read_as_people_write_them(text):
    assert parse_size(text) == 1536 << 20


@pytest.mark.parametrize(
    ("stages", "needed"),
    [
        ([], set()),
        ([{"image": "host"}, {"image": "alpine", "networking": True}], {"bubblewrap", "docker"}),
        ([{"image": "host", "networking": True}], {"bubblewrap", "network"}),
        ([{"image": "alpine", "privileged": True}], {"docker", "privileged"}),
    ],
)
def test_stages_say_what_a_worker_must_offer(stages, needed):
    assert needs(stages) == needed
