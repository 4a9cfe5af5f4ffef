"""BLEU 1 to 4 (Papineni et al., 2002), smoothed as in the COCO caption tools."""

import math
from collections.abc import Sequence

from dvcray.metrics.ngrams import MAX_ORDER, Ngrams

NUM_BLEU_STATISTICS = 2 + 2 * MAX_ORDER


def bleu_statistics(hypothesis: Ngrams, references: Sequence[Ngrams]) -> list[int]:
    """The length, the closest reference length, hits by order, and n-grams by order.

    These add up over items.
    """
    length = hypothesis.num_words
    _, closest = min((abs(other.num_words - length), other.num_words) for other in references)
    hits = []
    for order, counts in enumerate(hypothesis.counts):
        clipped: dict[str, int] = {}
        for reference in references:
            allowed = reference.counts[order]
            for gram in counts.keys() & allowed.keys():
                clipped[gram] = max(clipped.get(gram, 0), min(counts[gram], allowed[gram]))
        hits.append(sum(clipped.values()))
    return [length, closest, *hits, *(max(0, length - order) for order in range(MAX_ORDER))]


def bleu_scores(statistics: Sequence[float]) -> list[float]:
    """BLEU 1 to 4, from 0 to 1, for one item's statistics or for their sum over a set."""
    length, reference_length, *counts = statistics
    brevity = math.exp(min(0.0, 1 - 1 / _smoothed_ratio(length, reference_length)))
    scores, product = [], 1.0
    for order in range(MAX_ORDER):
        product *= _smoothed_ratio(counts[order], counts[MAX_ORDER + order])
        scores.append(brevity * product ** (1 / (order + 1)))
    return scores


def _smoothed_ratio(part: float, whole: float) -> float:
    return (part + 1e-15) / (whole + 1e-9)
