import pytest

from benchmarks.harness import Figure, interleaved


def test_trials_take_turns_and_the_warm_up_does_not_count():
    ticks = iter(range(100))
    trials = {"a": lambda: next(ticks), "b": lambda: next(ticks)}
    # a b | b a, a b, b a
    assert interleaved(trials, repeats=3, warm_up=1) == {"a": 4, "b": 5}


@pytest.mark.parametrize(
    ("figure", "met"),
    [
        (Figure("job", 70, "ms", baseline=10, at_most=7), True),
        (Figure("job", 71, "ms", baseline=10, at_most=7), False),
        (Figure("rate", 80, "jobs/s", baseline=100, at_least=0.9), False),
        (Figure("memory", 161, "MB", at_most=160), False),
    ],
)
def test_a_target_bounds_the_ratio_if_there_is_a_baseline_and_else_the_value(figure, met):
    assert figure.meets_target is met
    assert str(figure).endswith(": met" if met else ": MISSED")
