"""Makes weights.json from questions.txt: `python train.py`."""

import json
import math
from collections import Counter
from pathlib import Path

from model import classify, features

HERE = Path(__file__).parent
SMOOTHING = 0.5


def train(questions):
    labels = sorted({label for label, _ in questions})
    counts = {label: Counter() for label in labels}
    for label, text in questions:
        counts[label].update(features(text))
    names = sorted(set().union(*counts.values()))
    totals = {label: counts[label].total() + SMOOTHING * len(names) for label in labels}

    def likelihoods(name):
        return [round(math.log((counts[it][name] + SMOOTHING) / totals[it]), 2) for it in labels]

    return {"labels": labels, "features": {name: likelihoods(name) for name in names}}


def main():
    lines = (HERE / "questions.txt").read_text().splitlines()
    questions = [line.split(": ", 1) for line in lines]
    right = sum(
        classify(train(questions[:index] + questions[index + 1 :]), text)["label"] == label
        for index, (label, text) in enumerate(questions)
    )
    print(f"Trained on all the others, it sorts {right} of {len(questions)} questions correctly.")
    (HERE / "weights.json").write_text(json.dumps(train(questions), separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
