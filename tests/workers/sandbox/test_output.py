import re

from hypothesis import given
from hypothesis import strategies as st

from workers.sandbox.output import Ends


def kept(chunks):
    ends = Ends(200)
    for chunk in chunks:
        ends.add(chunk)
    return ends.text()


@given(st.lists(st.binary(max_size=150)))
def test_no_bytes_take_the_text_past_its_limit(chunks):
    assert len(kept(chunks).encode()) <= 200


@given(st.lists(st.text("aé😀\n", max_size=60)))
def test_text_is_whole_or_says_exactly_how_much_was_cut(chunks):
    whole, text = "".join(chunks), kept(chunk.encode() for chunk in chunks)

    if len(whole.encode()) <= 200:
        assert text == whole
    else:
        head, cut, tail = re.split(r"\n\[\.\.\. callboard cut (\d+) bytes here \.\.\.\]\n", text)
        assert whole.startswith(head)
        assert whole.endswith(tail)
        assert len((head + tail).encode()) + int(cut) == len(whole.encode())
