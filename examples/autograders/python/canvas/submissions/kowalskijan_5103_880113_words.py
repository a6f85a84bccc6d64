def count(text):
    words = text.split()
    return {word: words.count(word) for word in words}


if __name__ == "__main__":
    for word, times in count(input()).items():
        print(word, times)
