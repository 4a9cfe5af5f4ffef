"""The n-grams of many items, counted once for BLEU and CIDEr."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from dvcray.events import Floats
from dvcray.metrics.ragged import Ints, gather_rows, look_up, offsets_of
from dvcray.metrics.words import Keys, Texts, numbered

MAX_ORDER = 4


class Ngrams(NamedTuple):
    """One text for each item, as a row per distinct n-gram, by item and then by n-gram."""

    num_words: Ints  # (items,)
    item: Ints
    gram: Ints  # its place in `Items.keys`
    order: Ints  # 0 for unigrams
    times: Ints  # that the text holds it

    def totals(self, values: Ints | Floats) -> Floats:
        """(items, MAX_ORDER) sums of a value for each row."""
        cells = self.item * MAX_ORDER + self.order
        sums = np.bincount(cells, values, len(self.num_words) * MAX_ORDER)
        return sums.reshape(-1, MAX_ORDER).astype(np.float64, copy=False)


class Items:
    """Tokenised hypotheses, each with one or more references.

    `references[k]` holds every item's k-th reference, or an empty text where it has fewer.
    """

    def __init__(self, hypotheses: Sequence[str], references: Sequence[Sequence[str]]) -> None:
        columns = [hypotheses, *zip_longest(*references, fillvalue="")]
        distinct, which = numbered(text for column in columns for text in column)
        self.keys, counted = _count(Texts([text.split() for text in distinct]))
        offsets = offsets_of(np.bincount(counted.item, minlength=len(distinct)))
        sides = []
        for texts in which.reshape(len(columns), -1):
            items, rows = gather_rows(offsets, texts)
            sides.append(Ngrams(counted.num_words[texts], items, *(c[rows] for c in counted[2:])))
        self.hypotheses, *self.references = sides
        self.num_references = np.fromiter(map(len, references), np.int64)
        # For each reference, how often it holds each row of `hypotheses`.
        self.counts_in_references = [self._counts_in(side) for side in self.references]

    def _counts_in(self, side: Ngrams) -> Ints:
        ours, num_grams = self.hypotheses, len(self.keys)
        rows = look_up(side.item * num_grams + side.gram, ours.item * num_grams + ours.gram)
        return np.append(side.times, 0)[rows]


def _count(texts: Texts) -> tuple[Keys, Ngrams]:
    starts = np.arange(len(texts.words))
    found = [(starts, texts.vocabulary_keys[texts.words])]
    for length in range(1, MAX_ORDER):
        found.append(texts.extend(*found[-1], length))
    keys, grams = np.unique(np.concatenate([keys for _, keys in found]), return_inverse=True)
    orders = np.zeros(len(keys), np.int64)
    orders[grams] = np.arange(MAX_ORDER).repeat([len(starts) for starts, _ in found])
    owners = texts.owners[np.concatenate([starts for starts, _ in found])]
    cells, counts = np.unique(owners * len(keys) + grams, return_counts=True)
    owners, grams = np.divmod(cells, len(keys) or 1)
    return keys, Ngrams(texts.lengths, owners, grams, orders[grams], counts)
