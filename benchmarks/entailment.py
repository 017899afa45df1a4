"""The recovery benchmark's referee: how likely it is that two English texts contradict each other.

Reads a JSON list of pairs and prints a list of probabilities, each the higher of both directions.
It runs apart from voicedrift, in any Python that has torch, transformers and sentencepiece.
"""

import json
import sys

from transformers import pipeline

MODEL = "cross-encoder/nli-deberta-v3-base"


def main() -> None:
    classify = pipeline("text-classification", MODEL, top_k=None, device="cpu")

    def contradiction(premise: str, hypothesis: str) -> float:
        [labels] = classify([{"text": premise, "text_pair": hypothesis}], truncation=True)
        return next(each["score"] for each in labels if each["label"] == "contradiction")

    pairs = json.load(sys.stdin)
    print(json.dumps([max(contradiction(a, b), contradiction(b, a)) for a, b in pairs]))


if __name__ == "__main__":
    main()
