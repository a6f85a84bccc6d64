"""Input that is small but could cost much, and the faults that the properties have found."""

import gzip
import io
import os
import struct
import tarfile
import textwrap
import tracemalloc
import zipfile
from contextlib import contextmanager

import pytest
from werkzeug.datastructures import Headers

from callboard.common import archives, limits
from callboard.common.errors import Invalid, TooLarge
from callboard.formats.autograders import their_settings
from callboard.formats.autograders.results import autolab, gradescope, junit
from callboard.formats.gradebooks.rosters import read_roster
from callboard.formats.gradebooks.tables import read_points
from callboard.formats.models import python_models
from callboard.formats.models.models_file import read
from callboard.formats.submissions.classes import open_class
from callboard.formats.submissions.downloads import open_download, open_uploads
from callboard.formats.submissions.gradescope_index import read_index
from callboard.protocol import prediction_wire as wire
from tests.fuzz.test_archives import FILES, METHODS, tar_of, zip_of
from tests.support.classes import autograder
from web.inference.tensors import read_request
from web.multipart import read_form
from workers.serving import tensors

MIB = limits.MIB


@contextmanager
def within(most_bytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < most_bytes
    finally:
        tracemalloc.stop()


def read_all(data):
    with archives.open_archive(io.BytesIO(data), archives.Bounds(MIB, 10)) as archive:
        return {name: archive.read(name, MIB).decode() for name in archive.files}


def header(kind, size):
    info = tarfile.TarInfo("a")
    info.type, info.size = kind, size
    return info.tobuf(tarfile.GNU_FORMAT)


def form(*parts):
    lines = (
        b"--b\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n" % (head, content)
        for head, content in parts
    )
    return io.BytesIO(b"".join(lines) + b"--b--\r\n")


@pytest.mark.parametrize("method", METHODS)
def test_a_zip_reads_the_same_by_every_method(method):
    files = FILES | {"noise": os.urandom(100_000).hex()}

    assert read_all(zip_of(files, method)) == files


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_zips_file_expands_no_further_than_it_states(method):
    data = bytearray(zip_of({"a": "0" * 4 * MIB}, method))
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 24, 10)

    with within(2 * MIB), pytest.raises(Invalid, match="Bad CRC"):
        read_all(data)


def test_a_zip_whose_files_share_their_bytes_is_refused():
    data = bytearray(zip_of({"a": "1", "b": "2"}))
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 20, len(data))

    with pytest.raises(Invalid, match="overlap"):
        read_all(data)


def test_one_part_of_a_split_zip_is_refused():
    data = zip_of(FILES)
    split = data[:-22] + struct.pack("<4sIQI", b"PK\6\7", 1, 0, 2) + data[-22:]

    with pytest.raises(Invalid, match="the download is"):
        open_download(io.BytesIO(split), "the download").__enter__()


@pytest.mark.parametrize(
    ("tar", "cause"),
    [
        (header(tarfile.GNUTYPE_LONGNAME, 2**70), "headers are too long"),
        (header(tarfile.XHDTYPE, 2 * MIB) + bytes(2 * MIB), "headers are too long"),
        (header(tarfile.GNUTYPE_LONGNAME, 0) * 1000, "is corrupt"),
        (header(tarfile.REGTYPE, 0) + header(tarfile.REGTYPE, -512), "is corrupt"),
        (header(tarfile.GNUTYPE_SPARSE, 2**40), "size is wrong"),
        (tar_of({"a": "", "lost": ""}).replace(b"lost", b"l0st"), "header is damaged"),
        (tar_of({"a": "", "lost": ""})[:700], "cut short"),
    ],
    ids=["name", "attributes", "chain", "negative", "sparse", "damaged", "cut"],
)
def test_a_tars_headers_are_not_trusted(tar, cause):
    with pytest.raises(Invalid, match=cause):
        read_all(gzip.compress(tar))


def test_folders_count_though_they_have_no_entries():
    deep = [f"{number}/{'a/' * 500}b" for number in range(50)]

    assert read_all(zip_of({deep[0]: ""}))
    with pytest.raises(TooLarge, match="limit of 10 folders"):
        read_all(zip_of(dict.fromkeys(deep[:2], "")))
    with pytest.raises(TooLarge, match="limit of 20000 folders"):
        open_uploads({name: io.BytesIO(b"x") for name in deep}).__enter__()


def test_a_forms_files_are_not_held_in_memory(tmp_path):
    contents = [b"%d" % number * 500_000 for number in range(10)]
    body = form(*((b'name="f"; filename="%s"' % it[:1], it) for it in contents))

    with (tmp_path / "scratch").open("w+b") as scratch:
        with within(MIB):
            files = read_form(body, "b", scratch).files.getlist("f")
        assert [file.read() for file in reversed(files)] == contents[::-1]


def test_a_form_of_too_many_fields_is_told_the_limit():
    with pytest.raises(TooLarge, match="limit of 1000 other fields"):
        read_form(form(*[(b'name="a"', b"")] * 1001), "b", io.BytesIO())


@pytest.mark.parametrize("name", ["/" * 20_000, "ab" * 30_000, "x" * 100_000 + "/a" * 30], ids=len)
def test_a_junit_case_of_a_very_long_name_is_still_weighed_and_hidden(name):
    suite = "$".join(map(str, range(30)))
    report = f'<testcase classname="{suite}" name="{name}secret{name}"/>'.encode()

    with within(16 * MIB):
        grade = junit.read([report], {"*a*b*c*d": 1, "7": 2}, ["*secret*"])

    assert (grade.score, grade.tests[-1].visibility) == (2, "hidden")


@pytest.mark.parametrize(
    "read",
    [
        lambda: gradescope.read(b'{"score": 1, "tests": [{}, {}, {}]}'),
        lambda: junit.read([b"<testcase/>"] * 3, {"*": 1}, []),
        lambda: autolab.read('{"scores": {"a": 1, "b": 1, "c": 1}}', {}),
    ],
)
def test_results_of_too_many_tests_are_told_the_limit(monkeypatch, read):
    monkeypatch.setattr(limits, "REPORTED_TESTS", 2)

    with pytest.raises(TooLarge, match="limit of 2 tests"):
        read()


@pytest.mark.parametrize("markup", ["html", "md"])
def test_half_a_character_in_a_tests_name_costs_no_score(markup):
    results = {"tests": [{"name": "a\ud83d", "name_format": markup, "score": 1}]}

    assert gradescope.read(wire.dumps(results)).tests[0].name == "a?"


@pytest.mark.parametrize(
    ("name", "student"),
    [("Lab_mli_attempt_0001-01-01-00-00-00_main.sh", "mli"), ("_assignsubmission_file/a", "?")],
)
def test_work_from_the_year_1_or_by_nobody_still_has_a_student(name, student):
    download = io.BytesIO(zip_of({name: ""}))

    with open_class(download, "it", None, autograder({"run_autograder": ""})) as found:
        assert [it.students[0].id for it in found.matches] == [student]


@pytest.mark.parametrize("end", [b"\n", b"\r", b"\r\n"])
def test_a_roster_of_too_many_lines_is_told_the_limit(monkeypatch, end):
    monkeypatch.setattr(limits, "ROSTER_LINES", 5)

    assert read_roster(b"ada" + end * 5).members
    with pytest.raises(TooLarge, match="limit of 5 lines"):
        read_roster(b"ada" + end * 6)


def test_a_number_of_thousands_of_digits_is_no_number(tmp_path):
    digits = "9" * 5000
    (tmp_path / "models.toml").write_text(f"models = {digits}")

    assert read_points(digits) is None
    with pytest.raises(Invalid, match="not valid TOML"):
        autograder({"callboard.toml": f"timeout = {digits}"})
    with pytest.raises(Invalid, match="not valid TOML"):
        read(tmp_path / "models.toml")


@pytest.mark.parametrize(
    "body",
    [
        {"inputs": [7] * 10_001},
        {"inputs": [], "outputs": [7] * 10_001},
        {"inputs": [{"name": "x", "datatype": "FP32", "shape": ["x"] * 33}]},
    ],
)
def test_an_infer_requests_lists_are_measured_before_they_are_read(body):
    with pytest.raises(Invalid, match=r"^[\w.]+: Longer than maximum length \d+\.$"):
        read_request(wire.dumps(body), Headers())


def test_a_huge_shape_without_elements_is_the_callers_error():
    given = {"name": "x", "datatype": "FP32", "shape": [0, *[2**31] * 3], "data": []}
    signature = tensors.Signature([tensors.Port("x", "FP32", [])], [])

    with pytest.raises(Invalid, match="too large"):
        tensors.decode({"inputs": [given], "outputs": {}}, b"", signature)


@pytest.mark.parametrize(
    "head",
    [b'["w", 1, NaN, []]', b'["w", 1, 0, [["id", "ok", 0, "x"]]]', b'["w", 1, 0, [7]]'],
)
def test_a_reply_that_no_replica_wrote_is_dropped_whole(head):
    with pytest.raises(ValueError, match=r"duration|int"):
        wire.read_reply(head + b"\n")


def workflow(text):
    grader = "classroom-resources/autograding-command-grader@v1"
    step = f"{{uses: {grader}, with: {{command: 'true'}}}}"
    jobs = f"jobs: {{grade: {{steps: [&step {step}, *step]}}}}"
    return autograder({".github/workflows/classroom.yml": f"{text}\n{jobs}"})


def aliases(levels, shape):
    """Each level stands for ten of the last."""
    lines = (f"a{n + 1}: &a{n + 1} " + shape % ", ".join([f"*a{n}"] * 10) for n in range(levels))
    return "\n".join(["a0: &a0 {key: value}", *lines])


@pytest.mark.parametrize(
    "read",
    [
        workflow,
        lambda text: their_settings.load(text.encode(), "environment.yml", dict),
        lambda text: python_models.recognise(["MLmodel"], lambda _: text.encode(), "the model"),
        lambda text: read_index([f"folder:\n{textwrap.indent(text, '  ')}".encode()]),
    ],
)
@pytest.mark.parametrize("text", [aliases(6, "[%s]"), aliases(6, "{<<: [%s]}"), "a: &a [*a]"])
def test_yaml_that_aliases_make_huge_is_refused(read, text):
    with pytest.raises(TooLarge, match=r"(\.yml|MLmodel).* repeats too much by aliases"):
        read(text)


def test_yaml_may_use_aliases_to_save_typing():
    assert len(workflow(aliases(3, "[%s]")).tests) == 2
