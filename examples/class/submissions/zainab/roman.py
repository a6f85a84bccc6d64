import sys

LETTERS = "IVXLCDM"

for line in sys.stdin:
    numeral = ""
    for place, digit in enumerate(map(int, reversed(line.strip()))):
        one = LETTERS[2 * place]
        if digit % 5 == 4:
            part = one + LETTERS[2 * place + 1 + digit // 5]
        else:
            part = (LETTERS[2 * place + 1] if digit >= 5 else "") + one * (digit % 5)
        numeral = part + numeral
    print(numeral)
