import pytest

from callboard.access.viewers import OPERATOR
from callboard.grading import summaries
from callboard.grading.histograms import histogram
from callboard.jobs import runs
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Status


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


def test_a_runs_summary_follows_each_result(board, store):
    board.join("w")
    run_id = board.submit(2)

    def summary():
        return summaries.of_run(store, runs.with_progress(store, runs.get(store, run_id, OPERATOR)))

    means = [summary().mean]
    for score in (4, 8):
        grade = {"score": score, "possible": 10}
        board.finish(board.claim("w"), Report(Status.GRADED, grade=grade))
        means.append(summary().mean)

    assert means == [None, 4, 6]
