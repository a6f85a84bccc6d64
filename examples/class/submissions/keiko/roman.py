import sys
from dataclasses import dataclass

PAIRS = [
    (1000, "M"), (900, "CM"), (500, "D"), (400, "CD"), (100, "C"), (90, "XC"),
    (50, "L"), (40, "XL"), (10, "X"), (9, "IX"), (5, "V"), (4, "IV"), (1, "I"),
]


@dataclass
class Roman:
    number: int

    def __str__(self):
        left, parts = self.number, []
        for value, letters in PAIRS:
            count, left = divmod(left, value)
            parts.append(letters * count)
        return "".join(parts)


if __name__ == "__main__":
    for line in sys.stdin:
        print(Roman(int(line)))
