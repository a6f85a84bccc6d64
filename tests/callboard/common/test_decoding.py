import pytest
from hypothesis import given
from hypothesis import strategies as st

from callboard.common.decoding import decode
from callboard.common.errors import Invalid


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@given(names=st.text(st.characters(categories=["L", "N", "P", "Zs"]), max_size=40))
def test_unicode_in_any_script_reads_back(encoding, names):
    assert decode(f"name\n{names}".encode(encoding), "it") == f"name\n{names}"


@pytest.mark.parametrize("name", ["José", "Müller, Zoë", "O\u2019Brien", "Šimon Ørsted", "é"])
def test_windows_1252_reads_back(name):
    assert decode(f"name\r\n{name}\r\n".encode("cp1252"), "it") == f"name\r\n{name}\r\n"


def test_a_binary_file_is_named():
    with pytest.raises(Invalid, match=r"roster\.csv is not a text file"):
        decode(b"PK\x03\x04\x14\x00\x00\x00\x08\x00", "roster.csv")


@pytest.mark.parametrize("data", [b"", b"\xef\xbb\xbf"])
def test_an_empty_file_is_empty_text(data, caplog):
    assert decode(data, "it") == ""
    assert not caplog.records
