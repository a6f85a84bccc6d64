"""The smallest useful Python model, with both optional methods."""

from collections import Counter


class Model:
    def __init__(self):
        """Runs once in each replica, in this folder. Load weights here."""
        self.skipped = {"a", "an", "the"}

    def predict(self, payload):
        """From JSON to JSON. An exception fails this request alone."""
        words = payload["text"].lower().split()
        return Counter(word for word in words if word not in self.skipped)

    def predict_batch(self, payloads):
        """Optional: gets the requests that were waiting together, and answers them in order."""
        return [self.predict(payload) for payload in payloads]

    def check_health(self):
        """Optional: raise, or return False, to have this replica replaced."""
        return self.predict({"text": "the test"}) == {"test": 1}
