"""The assignment: `count(text)` in `words.py` gives a dict from each word to its count."""

import unittest

import as_student


def count(text):
    # A new process for each test, in which the student's code can't reach this file or the results.
    return as_student.load("words", timeout=4).count(text)


class Words(unittest.TestCase):
    def test_counts_each_word(self):
        assert count("to be or not to be") == {"to": 2, "be": 2, "or": 1, "not": 1}

    def test_ignores_case(self):
        assert count("Tea tea TEA") == {"tea": 3}

    def test_ignores_punctuation(self):
        assert count("well, well. well!") == {"well": 3}

    def test_empty_text_has_no_words(self):
        assert count("") == {}

    def test_apostrophes_stay_in_words(self):
        assert count("don't stop") == {"don't": 1, "stop": 1}
