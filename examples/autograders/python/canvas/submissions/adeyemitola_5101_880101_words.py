import re
from collections import Counter


def count(text):
    return Counter(re.findall(r"[\w']+", text.lower()))


if __name__ == "__main__":
    for word, times in count(input()).items():
        print(word, times)
