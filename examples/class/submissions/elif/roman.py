import sys

VALUES = {"M": 1000, "D": 500, "C": 100, "L": 50, "X": 10, "V": 5, "I": 1}

for line in sys.stdin:
    number, numeral = int(line), ""
    for letter, value in VALUES.items():
        numeral += letter * (number // value)
        number %= value
    print(numeral)
