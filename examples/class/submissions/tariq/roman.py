import sys
from functools import reduce

PAIRS = [
    (1000, "M"), (900, "CM"), (500, "D"), (400, "CD"), (100, "C"), (90, "XC"),
    (50, "L"), (40, "XL"), (10, "X"), (9, "IX"), (5, "V"), (4, "IV"), (1, "I"),
]


def take(state, pair):
    (left, numeral), (value, letters) = state, pair
    return left % value, numeral + letters * (left // value)


print("\n".join(reduce(take, PAIRS, (int(word), ""))[1] for word in sys.stdin.read().split()))
