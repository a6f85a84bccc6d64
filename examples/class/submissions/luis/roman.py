import sys

tallies = [""]
size = 1
while size != 4000:
    tallies.append("I" * size)
    size *= 2

for line in sys.stdin:
    print(tallies[int(line)].replace("IIIII", "V").replace("VV", "X"))
