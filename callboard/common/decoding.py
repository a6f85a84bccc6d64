"""Files that people saved, as text."""

import codecs

from callboard.common.errors import Invalid


def decode(data: bytes, what: str) -> str:
    """The text of a file in UTF-8, UTF-16 or Windows-1252, without its byte-order mark."""
    if data in (b"", codecs.BOM_UTF8):  # the library would log a warning
        return ""
    from bs4.dammit import UnicodeDammit  # slow to load, and a hand-in's process has no use for it

    # In this order: detectors that go by statistics misread a short list of names.
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise Invalid(f"{what} is not a text file; save it as UTF-8")
    return text
