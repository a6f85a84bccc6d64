import hashlib
import random

import pytest
from pymongo.errors import AutoReconnect

from callboard.common.errors import Conflict, Invalid, NotFound, TooLarge
from callboard.store import files
from tests.support.api import client_with

DATA = random.Random(1).randbytes(files.CHUNK_BYTES * 2 + 17)


def put(store, clock, owner="course:cs1", chunks=(DATA[:5], DATA[5:]), **options):
    return files.put(store, owner, chunks, **{"max_bytes": len(DATA), **options}, now=clock())


def is_empty(store):
    return store.files.count_documents({}) + store.file_chunks.count_documents({}) == 0


def test_a_file_reads_back_from_any_position(store, clock):
    file = put(store, clock)
    reader = files.open_file(store, file["id"])

    assert (file["sha256"], file["size"]) == (hashlib.sha256(DATA).hexdigest(), len(DATA))
    assert reader.read() == DATA
    reader.seek(-20, 2)
    assert reader.read(10) == DATA[-20:-10]


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [({"max_bytes": files.CHUNK_BYTES}, TooLarge, "1 MiB"), ({"sha256": "0" * 64}, Invalid, "SHA")],
)
def test_a_refused_file_leaves_nothing(store, clock, options, error, cause):
    with pytest.raises(error, match=cause):
        put(store, clock, **options)

    assert is_empty(store)


def test_an_upload_whose_owner_is_removed_meanwhile_leaves_nothing(store, clock):
    def chunks():
        yield DATA[:-1]
        files.remove_owned(store, "course:cs1")
        yield DATA[-1:]

    with pytest.raises(Conflict):
        put(store, clock, chunks=chunks())

    assert is_empty(store)


def test_the_sweep_removes_only_old_files_of_its_kind_that_nothing_refers_to(store, clock):
    used, unused, other = (put(store, clock, o) for o in ("course:a", "course:a", "model:m/1"))
    clock.advance(files.UNREFERENCED_GRACE.total_seconds())
    young = put(store, clock)

    removed = files.remove_unreferenced(
        store, files.COURSE_OWNER, lambda _, file_id, __: file_id == used["id"], now=clock()
    )

    assert removed == 1
    assert set(store.files.distinct("_id")) == {used["id"], other["id"], young["id"]}
    with pytest.raises(NotFound):
        files.open_file(store, unused["id"])


def test_a_removal_that_was_cut_short_is_finished(store, clock):
    kept, gone = put(store, clock), put(store, clock)
    store.files.delete_one({"_id": gone["id"]})

    files.sweep_stray_chunks(store, now=clock())

    assert store.file_chunks.distinct("files_id") == [kept["id"]]


def test_stray_chunks_are_sought_a_page_at_a_time_and_then_from_the_start(
    real_store, clock, monkeypatch
):
    monkeypatch.setattr(files, "_CHUNKS_PER_PASS", 2)
    ids = sorted(put(real_store, clock, chunks=[b"x"])["id"] for _ in range(3))

    def left_after_a_pass():
        files.sweep_stray_chunks(real_store, now=clock())
        return sorted(real_store.file_chunks.distinct("files_id"))

    real_store.files.delete_one({"_id": ids[2]})
    assert left_after_a_pass() == ids
    real_store.files.delete_one({"_id": ids[0]})
    assert left_after_a_pass() == ids[:2]
    assert left_after_a_pass() == [ids[1]]


def test_a_file_is_served_to_workers_the_operator_and_its_own_course(
    app, store, clock, operator, cluster
):
    own, other = (
        client_with(app, operator.post("/api/v2/courses", json={"name": name}).json["token"])
        for name in ("cs1", "cs2")
    )
    url = f"/api/v2/files/{put(store, clock)['id']}"

    assert [who.get(url).data == DATA for who in (cluster, operator, own)] == [True] * 3
    assert other.get(url).status_code == 403
    assert client_with(app, None).get(url).status_code == 401
    assert operator.get("/api/v2/files/none").status_code == 404


def test_an_outage_as_a_download_begins_is_a_503(store, clock, cluster, monkeypatch):
    """A 500 would count against the worker that wanted the file."""
    file = put(store, clock)

    def reset(*_):
        raise AutoReconnect("connection reset by peer")

    monkeypatch.setattr(store.file_chunks, "find_one", reset)

    assert cluster.get(f"/api/v2/files/{file['id']}").status_code == 503
