"""Sorts a student's question by its kind of trouble: naive Bayes over pieces of words."""

import json
import math
import re
from pathlib import Path


def features(text):
    words = [f" {word} " for word in re.findall(r"\w+", text.lower())]
    return {word[start : start + 4] for word in words for start in range(max(1, len(word) - 3))}


def classify(weights, text):
    rows = [weights["features"][name] for name in features(text) if name in weights["features"]]
    labels = weights["labels"]
    scores = [sum(row[index] for row in rows) for index in range(len(labels))]
    odds = [math.exp(score - max(scores)) for score in scores]
    best = scores.index(max(scores))
    return {"label": labels[best], "confidence": round(odds[best] / sum(odds), 3)}


class Model:
    def __init__(self):
        self.weights = json.loads(Path(__file__).with_name("weights.json").read_text())

    def predict(self, payload):
        text = payload.get("text") if isinstance(payload, dict) else payload
        if not isinstance(text, str):
            raise ValueError('send a string, or {"text": "..."}')
        return classify(self.weights, text)
