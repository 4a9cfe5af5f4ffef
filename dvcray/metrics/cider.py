"""CIDEr-D (Vedantam et al., 2015)."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from dvcray.events import Floats
from dvcray.metrics.ngrams import Items, Ngrams
from dvcray.metrics.ragged import Ints, distinct, look_up
from dvcray.metrics.words import Keys

_SIGMA = 6.0


class Frequencies(NamedTuple):
    """How many items of one large set hold each n-gram in their references."""

    keys: Keys  # ascending, without the n-grams of one item: they weigh as much as those of none
    counts: Ints
    num_items: int

    @classmethod
    def of(cls, parts: Iterable[Items]) -> Self:
        found, num_items = [], 0
        for items in parts:
            found.append(items.keys[_held_grams(items)[1]])
            num_items += len(items.num_references)
        keys, counts = np.unique(np.concatenate(found), return_counts=True)
        return cls(keys[counts > 1], counts[counts > 1], num_items)


def cider_of_part(items: Items, frequencies: Frequencies) -> Floats:
    """Gives each item's CIDEr, from 0 to 10, when the items are some of a larger set."""
    counts = np.append(frequencies.counts, 1)[look_up(frequencies.keys, items.keys)]
    weights = np.log(frequencies.num_items / counts)
    return _scores(items, [weights[side.gram] for side in (items.hypotheses, *items.references)])


def cider_of_sets(items: Items, sets: Ints) -> Floats:
    """Gives each item's CIDEr, from 0 to 10, with weights from its numbered set alone."""
    holders, grams = _held_grams(items)
    cells, counts = np.unique(sets[holders] * len(items.keys) + grams, return_counts=True)
    cells, counts, sizes = cells[counts > 1], np.append(counts[counts > 1], 1), np.bincount(sets)

    def weights(side: Ngrams) -> Floats:
        owners = sets[side.item]
        return np.log(sizes[owners] / counts[look_up(cells, owners * len(items.keys) + side.gram)])

    return _scores(items, [weights(side) for side in (items.hypotheses, *items.references)])


def _held_grams(items: Items) -> tuple[Ints, Ints]:
    """Lists each item and n-gram such that some reference of the item holds the n-gram."""
    cells = np.concatenate([side.item * len(items.keys) + side.gram for side in items.references])
    return np.divmod(distinct(cells), len(items.keys) or 1)


def _scores(items: Items, weights_by_side: list[Floats]) -> Floats:
    ours, (our_weights, *their_weights) = items.hypotheses, weights_by_side
    our_norms = ours.totals((ours.times * our_weights) ** 2)
    total = np.zeros(len(ours.num_words))
    for theirs, weights, counts in zip(
        items.references, their_weights, items.counts_in_references, strict=True
    ):
        overlaps = ours.totals(np.minimum(ours.times, counts) * counts * our_weights**2)
        norms = np.sqrt(our_norms * theirs.totals((theirs.times * weights) ** 2))
        cosines = overlaps / np.where(norms > 0, norms, 1)
        extra_bigrams = np.maximum(ours.num_words, 1) - np.maximum(theirs.num_words, 1)
        total += cosines.mean(axis=1) * np.exp(-(extra_bigrams**2) / (2 * _SIGMA**2))
    return 10 * total / items.num_references
