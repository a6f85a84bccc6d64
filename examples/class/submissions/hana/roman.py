import sys
import time

PAIRS = [
    (1000, "M"), (900, "CM"), (500, "D"), (400, "CD"), (100, "C"), (90, "XC"),
    (50, "L"), (40, "XL"), (10, "X"), (9, "IX"), (5, "V"), (4, "IV"), (1, "I"),
]

while True:
    line = sys.stdin.readline()
    if not line:
        time.sleep(1)  # nothing typed yet
        continue
    number, numeral = int(line), ""
    for value, letters in PAIRS:
        numeral += letters * (number // value)
        number %= value
    print(numeral)
