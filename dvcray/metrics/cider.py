"""CIDEr-D (Vedantam et al., 2015)."""

import math
from collections import Counter
from collections.abc import Sequence

from dvcray.metrics.ngrams import MAX_ORDER, Ngrams

_SIGMA = 6.0


class Cider:
    """Weighs n-grams by their rarity among the references of a set of items."""

    def __init__(self, references_by_item: Sequence[Sequence[Ngrams]]) -> None:
        grams: list[str] = []
        for references in references_by_item:
            grams += set().union(*[counts for text in references for counts in text.counts])
        # An n-gram of one item weighs as much as one of none, and most are such.
        self._rarest = math.log(len(references_by_item) or 1)
        self._weights = {
            gram: self._rarest - math.log(num_items)
            for gram, num_items in Counter(grams).items()
            if num_items > 1
        }

    def score(self, hypothesis: Ngrams, references: Sequence[Ngrams]) -> float:
        """One item's score, from 0 to 10. A set's score is the mean."""
        total = math.fsum(self._similarity(hypothesis, reference) for reference in references)
        return 10 * total / len(references)

    def _similarity(self, hypothesis: Ngrams, reference: Ngrams) -> float:
        weight, rarest = self._weights.get, self._rarest
        total = 0.0
        for ours, theirs in zip(hypothesis.counts, reference.counts, strict=True):
            overlap = sum(
                min(count, theirs[gram]) * theirs[gram] * weight(gram, rarest) ** 2
                for gram, count in ours.items()
                if gram in theirs
            )
            if overlap:
                total += overlap / (self._norm(ours) * self._norm(theirs))
        extra_bigrams = max(hypothesis.num_words, 1) - max(reference.num_words, 1)
        return total / MAX_ORDER * math.exp(-(extra_bigrams**2) / (2 * _SIGMA**2))

    def _norm(self, counts: dict[str, int]) -> float:
        weight, rarest = self._weights.get, self._rarest
        return math.hypot(*[count * weight(gram, rarest) for gram, count in counts.items()])
