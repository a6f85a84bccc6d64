import itertools
import threading

import pytest

from callboard.common.threads import map_ahead


def test_calls_overlap_and_their_results_keep_the_order():
    together = threading.Barrier(3, timeout=30)

    def double(number):
        together.wait()
        return 2 * number

    assert list(map_ahead(double, range(6), 3)) == [0, 2, 4, 6, 8, 10]


def test_a_failure_is_raised_and_only_a_few_more_items_are_read():
    numbers = itertools.count()

    with pytest.raises(ZeroDivisionError):
        list(map_ahead(lambda number: 1 / number, numbers, 3))

    assert next(numbers) == 3
