import sys

VALUES = [1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1]
LETTERS = "m cm d cd c xc l xl x ix v iv i".split()

for number in map(int, sys.stdin):
    numeral = ""
    for value, letters in zip(VALUES, LETTERS):
        while number >= value:
            numeral += letters
            number -= value
    numeral.upper()
    print(numeral)
