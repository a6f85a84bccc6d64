import io
import struct
import tempfile
import zipfile

import pytest
from werkzeug.exceptions import ClientDisconnected

from callboard.common import archives, limits
from callboard.common.errors import TooLarge
from tests.support.api import OPERATOR_TOKEN
from tests.support.classes import unzipped, zipped
from tests.support.dashboard import Visitor
from tests.web.student.test_student_pages import HW, ada  # noqa: F401
from tests.web.test_bodies import arriving
from web.bodies import received
from web.sign_in import forms


def post(hw, **request):
    query = {"student": "ada", "filename": "answer.sh"}
    return hw.staff.post(f"{hw.route}/submissions", query_string=query, **request)


def form_of(count):
    return {"file": [(io.BytesIO(b"x"), f"{number}.txt") for number in range(count)]}


def test_an_upload_that_breaks_off_is_not_taken_for_a_shorter_one(app):
    with arriving(app, b"echo", 6), pytest.raises(ClientDisconnected), received(100):
        pass


def test_a_form_of_1500_files_is_taken_whole(hw, good, cluster):
    assert post(hw, data=form_of(1500)).status_code == 201

    file = good.claim()["submission"]["file"]
    assert len(unzipped(io.BytesIO(cluster.get(f"/api/v2/files/{file['id']}").data))) == 1500


def test_a_form_of_too_many_files_is_told_the_limit(hw, monkeypatch):
    monkeypatch.setattr(limits, "SUBMISSION_FILES", 10)

    reply = post(hw, data=form_of(11))

    assert reply.status_code == 413
    assert "limit of 10 files" in reply.text


def test_every_page_that_takes_files_tells_the_limit(app, ada, monkeypatch):  # noqa: F811
    monkeypatch.setattr(limits, "SUBMISSION_FILES", 10)
    (staff := Visitor(app)).sign_in(OPERATOR_TOKEN)
    place = {"course": "cs1", "assignment": "hw"}
    paths = [
        rule.build(place, append_unknown=False)[1]
        for rule in app.url_map.iter_rules()
        if app.view_functions[rule.endpoint] in forms._TAKING_UPLOADS
    ]

    assert HW in paths
    for path in paths:
        reply = (ada if path == HW else staff).http.post(path, data=form_of(11))
        assert (reply.status_code, "limit of 10 files" in reply.text) == (413, True), path


def test_a_form_that_takes_no_files_tells_its_limits_too(app):
    (visitor := Visitor(app)).csrf("/sign-in")
    fields = {"field": ["x"] * 1500}

    reply = visitor.http.post("/sign-in", data=fields, content_type="multipart/form-data")

    assert reply.status_code == 413
    assert "1000 fields" in reply.text


def test_a_form_that_is_cut_short_is_refused(hw):
    body = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\nech'

    reply = post(hw, data=body, content_type="multipart/form-data; boundary=b")

    assert reply.status_code == 400
    assert "cut short" in reply.text


def test_a_full_temporary_folder_gives_503_and_no_job(hw, store, monkeypatch):
    monkeypatch.setattr(tempfile, "NamedTemporaryFile", lambda **_: io.FileIO("/dev/full", "w"))

    reply = post(hw, data=b"echo 1")

    assert (reply.status_code, reply.headers["Retry-After"]) == (503, "1")
    assert "temporary folder is full" in reply.text
    assert store.jobs.count_documents({}) == 0


@pytest.mark.parametrize("is_zip64", [False, True])
def test_a_zip_of_too_many_files_is_refused_before_they_are_listed(monkeypatch, is_zip64):
    if is_zip64:
        monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 1)
    data = bytearray(zipped({str(number): "" for number in range(11)}))
    if is_zip64:  # as with more than 65,535 files, only the longer record is of use
        struct.pack_into("<HHI", data, len(data) - 14, 0xFFFF, 0xFFFF, 0xFFFFFFFF)
    else:  # as a tool without zip64 would write it, had the count wrapped round
        struct.pack_into("<HH", data, len(data) - 14, 1, 1)
    with archives.open_archive(io.BytesIO(data), archives.Bounds(100, 11)) as archive:
        assert len(archive.files) == 11
    monkeypatch.delattr(zipfile, "ZipFile")

    with pytest.raises(TooLarge, match="limit of 10 files"):
        archives.open_archive(io.BytesIO(data), archives.Bounds(100, 10)).__enter__()
