import re
from collections import Counter


def count(text):
    return Counter(re.findall(r"[\w']+", text.lower()))
