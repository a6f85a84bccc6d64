"""`in_process.py REPO` embeds each line's JSON list of texts, and prints the first one's vector."""

import json
import sys

import torch
from sentence_transformers import SentenceTransformer

if __name__ == "__main__":
    torch.set_num_threads(1)
    model = SentenceTransformer(sys.argv[1], device="cpu")
    for line in sys.stdin:
        print(json.dumps(model.encode(json.loads(line))[0].tolist()), flush=True)
