import io
import os
import stat
import tarfile
import zipfile

import pytest

from callboard.common import archives
from callboard.common.errors import Invalid, TooLarge

BOUNDS = archives.Bounds(max_bytes=1000, max_entries=5)


def zipped(*entries):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in entries:
            archive.writestr(name, data)
    return out


def tarred(name, kind=tarfile.REGTYPE):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        info = tarfile.TarInfo(name)
        info.type, info.mode, info.linkname = kind, 0o755, "elsewhere"
        archive.addfile(info)
    return out


def zipped_link():
    info = zipfile.ZipInfo("link")
    info.external_attr = (stat.S_IFLNK | 0o777) << 16
    return zipped((info, "elsewhere"))


@pytest.mark.parametrize(
    ("archive", "error", "cause"),
    [
        (zipped(("../out", "")), Invalid, "escapes"),
        (zipped(("a\\..\\..\\out", "")), Invalid, "escapes"),
        (zipped(("/out", "")), Invalid, "escapes"),
        (tarred("../out"), Invalid, "escapes"),
        (zipped_link(), Invalid, "is a link"),
        (tarred("link", tarfile.SYMTYPE), Invalid, "is a link"),
        (tarred("link", tarfile.LNKTYPE), Invalid, "is a link"),
        (zipped(("a", ""), ("a/b", "")), Invalid, "both a file and a folder"),
        (zipped(("n" * 256, "")), Invalid, "too long"),
        (zipped(("big", "0" * 1001)), TooLarge, "1000 bytes"),
        (zipped(*((str(n), "") for n in range(6))), TooLarge, "5 files"),
        (io.BytesIO(b"plain text"), Invalid, "not a zip or tar"),
        (io.BytesIO(), Invalid, "not a zip or tar"),
    ],
)
def test_an_unsafe_archive_is_refused_before_anything_is_written(tmp_path, archive, error, cause):
    with pytest.raises(error, match=cause):
        archives.unpack(archive, tmp_path / "in", BOUNDS)

    assert list(tmp_path.iterdir()) == []


def test_damaged_contents_are_named_as_corrupt(tmp_path):
    data = bytearray(zipped(("a", "some text " * 50)).getvalue())
    data[35] ^= 0xFF

    with pytest.raises(Invalid, match="the model is corrupt"):
        archives.unpack(io.BytesIO(data), tmp_path, BOUNDS, "the model")


def test_names_from_windows_and_macos_unpack_as_their_owners_see_them(tmp_path):
    plain = zipped(("src\\main.c", ""), ("NNNNNN.py", ""), ("__MACOSX/._a", ""))
    unflagged_utf8 = plain.getvalue().replace(b"NNNNNN", "作业".encode())

    archives.unpack(io.BytesIO(unflagged_utf8), tmp_path, BOUNDS)

    assert sorted(archives.files_in(tmp_path)) == ["src/main.c", "作业.py"]


def test_a_tar_keeps_its_exec_bits(tmp_path):
    archives.unpack(tarred("./run"), tmp_path, BOUNDS)

    assert (tmp_path / "run").stat().st_mode & 0o777 == 0o755


def test_a_folder_zips_to_the_same_bytes_whenever_it_was_saved(tmp_path):
    script = tmp_path / "from" / "bin" / "prüfen"
    script.parent.mkdir(parents=True)
    script.write_text("true")
    script.chmod(0o700)
    first, second = io.BytesIO(), io.BytesIO()

    archives.zip_files(archives.files_in(tmp_path / "from"), first)
    os.utime(script, (1e9, 1e9))
    archives.zip_files(archives.files_in(tmp_path / "from"), second)
    archives.unpack(second, tmp_path / "to", BOUNDS)

    assert first.getvalue() == second.getvalue()
    assert (tmp_path / "to/bin/prüfen").stat().st_mode & 0o777 == 0o755


def test_a_tar_that_repeats_a_name_is_read_from_start_to_end_once():
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w:gz") as tar:
        for name, content in (("a", b"old"), ("b", b"b"), ("a", b"new")):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))

    with archives.open_archive(out, archives.Bounds(100, 10)) as archive:
        read = [(name, archive.read(name, 10)) for name in archive.files]

    assert read == [("b", b"b"), ("a", b"new")]
