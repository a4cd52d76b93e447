"""Fits a character bigram model to the documentation of Python's own modules."""

import argparse
import difflib
import json
import math
import sys
from collections import Counter
from itertools import pairwise


def documentation(module):
    members = (member for member in vars(module).values() if callable(member))
    return " ".join(" ".join(member.__doc__ or "" for member in members).lower().split())


def perplexity(probability, text):
    surprise = -sum(math.log(probability(a, b)) for a, b in pairwise(text))
    return math.exp(surprise / (len(text) - 1))


text, held_out = documentation(difflib), documentation(argparse)
singles, pairs = Counter(text), Counter(a + b for a, b in pairwise(text))
alphabet = len(set(text + held_out))
baseline = perplexity(lambda a, b: (singles[b] + 1) / (len(text) + alphabet), held_out)
fitted = perplexity(lambda a, b: (pairs[a + b] + 0.1) / (singles[a] + 0.1 * alphabet), held_out)
print(f"held-out perplexity: {fitted:.1f}, against {baseline:.1f} without context")
with open("model.json", "w") as file:
    json.dump(pairs, file)
sys.exit(0 if fitted < 0.8 * baseline else "the model is no better than letter frequencies")
