import pytest

from callboard.grading.histograms import histogram


@pytest.mark.parametrize(
    ("scores", "max_score", "bins", "counts"),
    [
        ([0, 0.3, 0.99, 1], 1, 11, {0: 1, 0.3: 1, 0.9: 1, 1: 1}),
        ([2, 3, 3], 4, 5, {2: 1, 3: 2}),
        ([59, 60, 100], 100, 11, {50: 1, 60: 1, 100: 1}),
        ([0, 0], None, 1, {0: 2}),
        ([-10, 90], 50, 11, {-10: 1, 90: 1}),
        ([-5], None, 6, {-5: 1}),
    ],
)
def test_a_histogram_holds_every_score(scores, max_score, bins, counts):
    found = histogram(scores, max_score)

    assert {round(each.low, 6): each.scores for each in found if each.scores} == counts
    assert len(found) == bins
