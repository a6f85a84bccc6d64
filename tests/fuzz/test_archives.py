import bz2
import gzip
import io
import lzma
import tarfile
import tempfile
import zipfile
from pathlib import Path

from hypothesis import strategies as st

from callboard.common import archives
from tests.fuzz.mutations import damaged, edit_bytes, edit_name
from tests.fuzz.runs import fuzz
from web.uploads import Upload

FILES = {"hw/main.c": "int main() {}\n" * 9, f"hw/{'long' * 30}/作业.py": "x", "Makefile": ""}
BOUNDS = archives.Bounds(max_bytes=5000, max_entries=6)
METHODS = [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]
FORM = (
    b'--b\r\nContent-Disposition: form-data; name="csrf"\r\n\r\n1f\r\n'
    b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.c"\r\n'
    b"Content-Type: text/plain\r\n\r\nint a;\r\n\r\n"
    b'--b\r\nContent-Disposition: form-data; name="file"; filename=""\r\n\r\n\r\n--b--\r\n'
)


def zip_of(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            info = zipfile.ZipInfo()
            info.filename, info.compress_type = name, method
            with archive.open(info, "w", force_zip64=not text) as file:
                file.write(text.encode())
    return out.getvalue()


def tar_of(files, form=tarfile.PAX_FORMAT):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w", format=form) as archive:
        for name, text in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(text)
            archive.addfile(info, io.BytesIO(text.encode()))
        return out.getvalue() + bytes(1024)


def edit_header(tar, random):
    """Changes a size or a type, and mends the checksum, which would refuse nearly any change."""
    at = random.choice([at for at in range(0, len(tar), 512) if tar[at + 257 :][:5] == b"ustar"])
    block = bytearray(tar[at : at + 512])
    sizes = [b"%011o\0" % size for size in (0, 1, 513, 4000, 8**11 - 1)]
    if random.random() < 0.5:
        block[124:136] = random.choice([*sizes, b"\x80" + b"\x7f" * 11, b"\xff" * 10 + b"\xfc\0"])
    else:
        block[156], block[482] = random.choice(b"0125LKSxgV"), random.randrange(2)
    block[148:156] = b" " * 8
    block[148:155] = b"%06o\0" % sum(block)
    return tar[:at] + block + tar[at + 512 :]


def unpacks_within_its_bounds(data):
    with tempfile.TemporaryDirectory() as scratch:
        with archives.open_archive(io.BytesIO(data), BOUNDS) as archive:
            archive.unpack(Path(scratch, "in"))
        written = archives.files_in(Path(scratch))
        assert written.keys() == {f"in/{name}" for name in archive.files}
        assert len(written) <= BOUNDS.max_entries
        assert sum(path.stat().st_size for path in written.values()) <= BOUNDS.max_bytes


def test_a_damaged_zip_unpacks_or_is_refused():
    zips = [zip_of(FILES, method) for method in METHODS]

    fuzz(damaged(zips, edit_bytes), unpacks_within_its_bounds, 120)


def test_a_damaged_tar_unpacks_or_is_refused():
    tars = [tar_of(FILES), tar_of(FILES, tarfile.GNU_FORMAT)]
    packed = [
        gzip.compress(tars[0], mtime=0),
        bz2.compress(tars[0]),
        lzma.compress(tars[1], preset=0),
    ]
    forged = damaged(tars, edit_header)
    inputs = st.one_of(damaged(tars + packed, edit_bytes), forged, forged.map(gzip.compress))

    fuzz(inputs, unpacks_within_its_bounds, 120)


def test_a_file_of_any_name_stays_in_its_folder():
    named = damaged([FILES], edit_name)

    fuzz(named.map(zip_of) | named.map(tar_of), unpacks_within_its_bounds, 100)


def test_a_damaged_form_gives_its_files_or_is_refused(tmp_path, clock):
    upload = Upload(tmp_path / "body", clock(), "b")

    def check(body):
        upload.path.write_bytes(body)
        assert all(isinstance(name, str) for name in upload.fields())
        with upload.opened("") as files:
            assert all(file.read() in body for file in files.values())

    fuzz(damaged([FORM], edit_bytes), check, 150)
