"""How scores are binned, for the command and the dashboard alike."""

import math
from collections import Counter
from typing import NamedTuple

_STEPS = 10


class Bin(NamedTuple):
    low: float  # it holds the scores from here up to the next bin's
    scores: int


def histogram(scores: list[float], max_score: float | None) -> list[Bin]:
    """From 0 to the maximum, or further where there are penalties or extra credit.

    The top score has a bin of its own. So has each whole number, if there are few and no fractions.
    """
    low, high = min(0, *scores), max(max_score or 0, *scores)
    is_whole = high - low <= _STEPS and all(score == int(score) for score in (*scores, high))
    step = 1 if is_whole else (high - low) / _STEPS or 1
    # Rounded, so that 0.3 falls into the bin that starts at 0.3.
    counts = Counter(math.floor(round((score - low) / step, 6)) for score in scores)
    return [Bin(low + n * step, counts[n]) for n in range(round((high - low) / step) + 1)]
