import sys

from my_helpers import to_roman

for line in sys.stdin:
    print(to_roman(int(line)))
