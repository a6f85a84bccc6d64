import sys

ONES = ["", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"]
TENS = ["", "X", "XX", "XXX", "XL", "L", "LX", "LXX", "LXXX", "XC"]

for line in sys.stdin:
    tens, ones = divmod(int(line), 10)
    print(TENS[tens] + ONES[ones])
