def count(text):
    counts = {}
    for word in text.lower().split():
        word = word.strip(".,!?")
        counts[word] = counts.get(word, 0) + 1
    return counts


if __name__ == "__main__":
    for word, times in count(input()).items():
        print(word, times)
