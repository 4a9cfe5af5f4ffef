"""Word n-grams, counted once a text for BLEU and CIDEr."""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

MAX_ORDER = 4


class Ngrams(NamedTuple):
    num_words: int
    counts: tuple[dict[str, int], ...]  # of unigrams, bigrams, and so on


@lru_cache(maxsize=2**10)
def count_ngrams(text: str) -> Ngrams:
    words = grams = text.split()
    counts = [Counter(words)]
    for order in range(1, MAX_ORDER):
        grams = [f"{gram} {word}" for gram, word in zip(grams, words[order:], strict=False)]
        counts.append(Counter(grams))
    return Ngrams(len(words), tuple(counts))
