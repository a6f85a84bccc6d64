import sys


def digit(value, one, five, ten):
    if value == 9:
        return one + ten
    if value == 4:
        return one + five
    return five * (value // 5) + one * (value % 5)


for line in sys.stdin:
    digits = map(int, line.strip().zfill(4))
    print("".join(digit(d, *letters) for d, letters in zip(digits, ["M??", "CDM", "XLC", "IVX"])))
