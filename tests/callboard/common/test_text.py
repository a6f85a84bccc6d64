from hypothesis import given
from hypothesis import strategies as st

from callboard.common.text import cut_middle


@given(st.text(max_size=300), st.integers(80, 400))
def test_cut_text_fits_and_keeps_both_ends(text, limit):
    cut = cut_middle(text, limit)

    assert len(cut.encode()) <= limit
    assert (cut[:2], cut[-2:]) == (text[:2], text[-2:])
    assert (cut == text) == (len(text.encode()) <= limit)
