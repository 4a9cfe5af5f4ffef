"""BLEU 1 to 4 (Papineni et al., 2002), smoothed as in the COCO caption tools."""

import numpy as np

from dvcray.events import Floats
from dvcray.metrics.ngrams import MAX_ORDER, Items

# The length, the closest reference length, hits by order, and n-grams by order.
NUM_BLEU_STATISTICS = 2 + 2 * MAX_ORDER


def bleu_statistics(items: Items) -> Floats:
    """(items, NUM_BLEU_STATISTICS). Rows add up."""
    ours = items.hypotheses
    excess = np.array([side.num_words - ours.num_words for side in items.references], np.float64)
    excess[np.arange(len(excess))[:, None] >= items.num_references] = np.inf
    gap = np.abs(excess).min(axis=0)
    closest = ours.num_words + np.where((excess == -gap).any(axis=0), -gap, gap)  # shorter on a tie
    hits = np.minimum(ours.times, np.max(items.counts_in_references, axis=0))
    return np.column_stack((ours.num_words, closest, ours.totals(hits), ours.totals(ours.times)))


def bleu_scores(statistics: Floats) -> Floats:
    """(..., 4) BLEU 1 to 4, from 0 to 1, for (..., NUM_BLEU_STATISTICS) sums over sets."""
    length, reference_length, hits, totals = np.split(statistics, [1, 2, 2 + MAX_ORDER], axis=-1)
    brevity = np.exp(np.minimum(0.0, 1 - 1 / _smoothed_ratio(length, reference_length)))
    products = _smoothed_ratio(hits, totals).cumprod(axis=-1)
    scores: Floats = brevity * products ** (1 / np.arange(1, MAX_ORDER + 1))
    return scores


def _smoothed_ratio(part: Floats, whole: Floats) -> Floats:
    return (part + 1e-15) / (whole + 1e-9)
