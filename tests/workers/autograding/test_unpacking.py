"""What is mended in an autograder's files, and what must keep its bytes and mode."""

import io

import pytest

from callboard.formats.autograders.bundles import write_bundle
from tests.support.classes import write_tree
from workers.autograding.unpacking import unpack_bundle

FROM_WINDOWS = b"\xef\xbb\xbf#!/bin/sh\r\ntrue\r\n"
MENDED = b"#!/bin/sh\ntrue\n"


@pytest.fixture
def unpacked(tmp_path):
    def unpacked(files, executable=()):
        source = write_tree(tmp_path / "source", files)
        for name in executable:
            (source / name).chmod(0o755)
        write_bundle(source, bundle := io.BytesIO())
        unpack_bundle(bundle, tmp_path / "out")
        return tmp_path / "out"

    return unpacked


def test_scripts_that_are_a_tests_data_keep_their_bytes_and_mode(unpacked):
    data = {"tests/dos.sh": FROM_WINDOWS, "tests/1.expected": FROM_WINDOWS}

    folder = unpacked({"run_autograder": MENDED, **data}, executable=["run_autograder"])

    assert {name: (folder / name).read_bytes() for name in data} == data
    assert {(folder / name).stat().st_mode & 0o777 for name in data} == {0o644}


@pytest.mark.parametrize(
    "telltale", ["run_autograder", "setup.sh", "callboard.toml", "autograde-Makefile"]
)
def test_one_of_its_own_files_tells_that_an_autograder_was_saved_on_windows(unpacked, telltale):
    helper = unpacked({telltale: b"#\r\n", "tools/helper": FROM_WINDOWS}) / "tools/helper"

    assert (helper.read_bytes(), helper.stat().st_mode & 0o777) == (MENDED, 0o755)


def test_the_entry_is_mended_though_its_first_line_was_added_elsewhere(unpacked):
    files = {"run_autograder": b"#!/bin/sh\ntrue\r\n", "tool": MENDED}

    entry = unpacked(files, executable=["tool"]) / "run_autograder"

    assert (entry.read_bytes(), entry.stat().st_mode & 0o777) == (MENDED, 0o755)


def test_an_archive_inside_a_script_keeps_its_bytes(unpacked):
    script = b"#!/bin/sh\nexit\n\x1f\x8b\0\r\n"

    assert (unpacked({"run_autograder": script}) / "run_autograder").read_bytes() == script
