import sys

STEPS = [
    ("IIIII", "V"), ("VV", "X"), ("XXXXX", "L"), ("LL", "C"), ("CCCCC", "D"), ("DD", "M"),
    ("DCCCC", "CM"), ("CCCC", "CD"), ("LXXXX", "XC"), ("XXXX", "XL"), ("VIIII", "IX"), ("IIII", "IV"),
]

for line in sys.stdin:
    tally = "I" * int(line)
    for long, short in STEPS:
        tally = tally.replace(long, short)
    print(tally)
