import pytest

from callboard.client import model_applying
from callboard.common.errors import Invalid
from callboard.formats.models import models_file, package

FILE = """
[models.spam]
source = "spam-filter"
memory = "512m"
env = { THRESHOLD = 0.8, DEBUG = true }
env_from = ["API_KEY"]
max_replicas = 2
canary = "10%"
labels = { zone = 1 }

[models.minilm]
source = "hf:owner/repo"
deployed = false
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_as_editors_save_it(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("API_KEY", "secret")
    (path := tmp_path / "models.toml").write_text(FILE, encoding, newline="\r\n")

    spam, minilm = models_file.read(path)

    assert (spam.source, spam.options) == (str(tmp_path / "spam-filter"), {"memory_bytes": 2**29})
    assert spam.env == {"API_KEY": "secret", "DEBUG": "true", "THRESHOLD": "0.8"}
    placement = {"labels": {"zone": "1"}, "autoscaling": {"max_replicas": 2}}
    assert spam.deploy == {"canary": 10, "placement": placement}
    assert (minilm.source, minilm.deploy) == ("hf:owner/repo", None)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("replica = 2", "model 'm': there is no setting 'replica'"),
        ("memory = 'lots'", "memory: Must be a size"),
        ("threads = 0", "threads"),
        ("env_from = ['NOT_SET_ANYWHERE']", "NOT_SET_ANYWHERE is to come from the environment"),
        ("= 1", "is not valid TOML"),
    ],
)
def test_a_mistake_is_named(tmp_path, line, cause):
    (path := tmp_path / "models.toml").write_text(f"[models.m]\nsource = 'a'\n{line}")

    with pytest.raises(Invalid, match=cause):
        models_file.read(path)


@pytest.mark.parametrize(("line", "trusted"), [("", False), ("trust_remote_code = true", True)])
def test_a_models_own_code_may_run_only_if_its_table_says_so(tmp_path, monkeypatch, line, trusted):
    def pack(source, options, *, trust_remote_code):
        raise Invalid(f"trusted: {trust_remote_code}")

    monkeypatch.setattr(package, "pack", pack)
    (path := tmp_path / "models.toml").write_text(f"[models.m]\nsource = 'hf:a/b'\n{line}")

    with pytest.raises(Invalid, match=f"trusted: {trusted}"):
        model_applying.apply(None, None, path, dry_run=True)
