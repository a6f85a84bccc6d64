"""`lit_server.py PORT [FOLDER]` serves the folder's embedding model, or a no-op, with LitServe."""

import sys

import litserve
import numpy as np
import onnxruntime
from tokenizers import Tokenizer

# Half as many as there are clients, so that the next batch is always full and waiting.
BATCHING = {"max_batch_size": 8, "batch_timeout": 0.01}


class NoOp(litserve.LitAPI):
    def predict(self, requests):
        return requests


class Embedding(litserve.LitAPI):
    def setup(self, device):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        graph = f"{sys.argv[2]}/model.onnx"
        self.session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.tokenizer = Tokenizer.from_file(f"{sys.argv[2]}/tokenizer.json")
        self.tokenizer.enable_padding()
        self.tokenizer.enable_truncation(256)

    def decode_request(self, request):
        return request["text"]

    def predict(self, texts):
        encodings = self.tokenizer.encode_batch(texts)
        mask = np.array([encoding.attention_mask for encoding in encodings])
        ids = np.array([encoding.ids for encoding in encodings])
        feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0}
        (tokens,) = self.session.run(None, feeds)
        sums = (mask[:, None, :].astype(np.float32) @ tokens)[:, 0]
        return (sums / np.linalg.norm(sums, axis=1, keepdims=True)).tolist()

    def encode_response(self, output):
        return {"output": output}


if __name__ == "__main__":
    api = (Embedding if sys.argv[2:] else NoOp)(**BATCHING)
    server = litserve.LitServer(api, accelerator="cpu", workers_per_device=1, fast_queue=True)
    server.run(
        host="127.0.0.1", port=int(sys.argv[1]), log_level="warning", generate_client_file=False
    )
