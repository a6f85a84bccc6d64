import sys

PAIRS = [
    (1000, "M"), (900, "CM"), (500, "D"), (400, "CD"), (100, "C"), (90, "XC"),
    (50, "L"), (40, "XL"), (10, "X"), (9, "IX"), (5, "V"), (4, "IV"), (1, "I"),
]


def roman(number):
    if number == 0:
        return ""
    value, letters = next(pair for pair in PAIRS if pair[0] <= number)
    return letters + roman(number - value)


for line in sys.stdin:
    print(roman(int(line)))
