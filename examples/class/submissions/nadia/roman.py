import bisect
import sys

VALUES = [1, 4, 5, 9, 10, 40, 50, 90, 100, 400, 500, 900, 1000]
LETTERS = "I IV V IX X XL L XC C CD D CM M".split()


def pieces(number):
    while number:
        index = bisect.bisect_right(VALUES, number) - 1
        yield LETTERS[index]
        number -= VALUES[index]


for line in sys.stdin:
    print(*pieces(int(line)), sep="")
