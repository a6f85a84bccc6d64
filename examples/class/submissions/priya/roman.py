import itertools
import sys

SHAPES = ["", "a", "aa", "aaa", "ab", "b", "ba", "baa", "baaa", "ac"]


def place(letters):
    return [shape.translate(str.maketrans("abc", letters)) for shape in SHAPES]


places = [["", "M", "MM", "MMM"], place("CDM"), place("XLC"), place("IVX")]
NUMERALS = ["".join(parts) for parts in itertools.product(*places)]

for line in sys.stdin:
    print(NUMERALS[int(line)])
