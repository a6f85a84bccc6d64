import hashlib
import io
import shutil
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import urllib3

from callboard.common import limits
from callboard.common.errors import CallboardError
from workers import seals
from workers.cache import Cache, FileCache
from workers.kept_replica import KeptReplica


class Api:
    """Serves zips as the API does, and counts the downloads."""

    def __init__(self):
        self.files, self.downloads = {}, 0

    def add(self, text):
        out = io.BytesIO()
        with zipfile.ZipFile(out, "w") as archive:
            archive.writestr("data", text * 10_000)
        self.files[f"/files/{text}"] = out.getvalue()
        return {"id": text, "sha256": hashlib.sha256(out.getvalue()).hexdigest()}

    def open(self, method, path):
        self.downloads += 1
        return urllib3.HTTPResponse(io.BytesIO(self.files[path]), preload_content=False)


@pytest.fixture
def api():
    return Api()


def test_users_who_arrive_together_share_one_download(tmp_path, api):
    file, together = api.add("a"), threading.Barrier(8)

    def use(_):
        together.wait()
        with FileCache(tmp_path, api).unpacked(file) as folder:
            return (folder / "data").read_text()

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(use, range(8))) == {"a" * 10_000}
    assert api.downloads == 1


def test_a_download_with_the_wrong_hash_is_named_and_not_kept(tmp_path, api):
    file, cache = api.add("a"), FileCache(tmp_path, api)
    good, api.files["/files/a"] = api.files["/files/a"], b"damaged"

    with pytest.raises(CallboardError, match="corrupt: its SHA-256"), cache.unpacked(file):
        pass
    api.files["/files/a"] = good

    with cache.unpacked(file) as folder:
        assert (folder / "data").read_text() == "a" * 10_000


def test_a_download_that_is_damaged_on_its_way_is_no_fault_of_the_version(tmp_path, api):
    file = api.add("a")
    api.files["/files/a"] = b"damaged"
    order = {"id": "r", "model": "id", "name": "m", "version": 1, "file": file, "load_seconds": 60}

    replica = KeptReplica(
        order,
        "w",
        "",
        SimpleNamespace(files=FileCache(tmp_path, api)),
        on_change=lambda: None,
        send_log=print,
    )

    assert replica.wait(30)
    assert (replica.report()["state"], replica.report()["fault"]) == ("failed", "host")


def test_a_full_cache_drops_the_oldest_entry_that_nobody_is_using(tmp_path, api):
    cache = FileCache(tmp_path, api, max_bytes=25_000)

    with cache.unpacked(api.add("a")) as pinned:
        with cache.unpacked(api.add("b")) as idle:
            pass
        with cache.unpacked(api.add("c")) as newest:
            assert [pinned.exists(), idle.exists(), newest.exists()] == [True, False, True]


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "data").write_text(""),
        lambda folder: (folder / "data").write_text("b" * 10_000),
        lambda folder: (folder / "data").unlink(),
        lambda folder: (folder / "data").chmod(0o200),
        lambda folder: (folder.parent / "seal").write_text("{"),
        lambda folder: shutil.rmtree(folder),
        lambda folder: shutil.rmtree(folder.parent.parent),
    ],
)
def test_a_damaged_entry_is_fetched_again(tmp_path, api, damage):
    file, cache = api.add("a"), FileCache(tmp_path / "cache", api)
    with cache.unpacked(file) as folder:
        damage(folder)

    with cache.unpacked(file) as folder:
        assert (folder / "data").read_text() == "a" * 10_000
    assert api.downloads == 2


def test_an_entry_that_was_only_touched_or_added_to_is_kept(tmp_path, api):
    file, cache = api.add("a"), FileCache(tmp_path, api)
    with cache.unpacked(file) as folder:
        (folder / "data").touch()
        (folder / "__pycache__").mkdir()

    with cache.unpacked(file):
        assert api.downloads == 1


def test_damage_that_leaves_no_trace_is_found_by_hashing_again(tmp_path, api, monkeypatch):
    monkeypatch.setattr(seals, "_looks", lambda *_: "as ever")
    file, cache = api.add("a"), FileCache(tmp_path, api)
    with cache.unpacked(file) as folder:
        (folder / "data").write_text("")

    monkeypatch.setattr(limits, "CACHE_REREAD_SECONDS", 0)

    with cache.unpacked(file) as folder:
        assert (folder / "data").read_text() == "a" * 10_000


def test_damage_during_a_job_is_raised_even_if_another_job_has_mended_it(tmp_path):
    cache = Cache(tmp_path)

    def grade():
        with cache.unchanged_entry("k", lambda path: path.write_text("tests")) as tests:
            tests.unlink()
            with cache.entry("k", lambda path: path.write_text("tests")):
                pass

    with pytest.raises(CallboardError, match="damaged while it was in use"):
        grade()
