"""all-MiniLM-L6-v2: unquantised, on one thread, texts cut at 256 tokens as is usual for it."""

from functools import cache

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, Truncation

MINILM = "Xenova/all-MiniLM-L6-v2"


@cache
def _load():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = onnxruntime.InferenceSession(hf_hub_download(MINILM, "onnx/model.onnx"), options)
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=256)
    return model, tokenizer.compile()


def embed(texts):
    """A unit vector for each text."""
    model, tokenizer = _load()
    vectors = []
    for text in texts:
        ids = np.array([tokenizer.encode(text).ids], np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
        vector = model.run(None, feed)[0][0].mean(axis=0)
        vectors.append(vector / np.linalg.norm(vector))
    return np.array(vectors)
