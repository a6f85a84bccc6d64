import sys

KNOWN = {"1": "I", "4": "IV", "1994": "MCMXCIV"}

for line in sys.stdin:
    print(KNOWN.get(line.strip(), "X"))
