PAIRS = [
    (1000, "M"), (900, "CM"), (500, "D"), (400, "CD"), (100, "C"), (90, "XC"),
    (50, "L"), (40, "XL"), (10, "X"), (9, "IX"), (5, "V"), (4, "IV"), (1, "I"),
]

number = int(input())
numeral = ""
for value, letters in PAIRS:
    while number >= value:
        numeral += letters
        number -= value
print(numeral)
