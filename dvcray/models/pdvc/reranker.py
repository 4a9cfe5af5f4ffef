"""Minimum Bayes risk (MBR) reranking of sentences, against weighted references."""

import numpy as np
from scipy.sparse import csr_array

from dvcray.events import Floats
from dvcray.models.pdvc.batch import Indices
from dvcray.text.vocabulary import BOUNDARY, UNKNOWN

# So that a term which every sentence has still counts for something.
_LEAST_WEIGHT = 1.0
# A sentence that this many events have is taken to come from a list. Free ones repeat by chance.
_LISTED_COUNT = 5


def _discounted(utilities: Floats, likeness: Floats, overlaps: Floats) -> Floats:
    """The square spares sentences that share only a few words. A negative utility stays."""
    discounts: Floats = utilities.clip(min=0) * overlaps * likeness**2
    return utilities - discounts


class MBRReranker:
    """Picks the candidate with the highest expected utility against weighted references.

    The utility is the tf-idf cosine of unigrams and bigrams, mixed with an exact match as far as
    the references come from a closed list. The weighted sum is taken over terms first, so the cost
    is linear in the number of references.
    """

    def __init__(
        self, references: Indices, repeats: Indices, num_ids: int, exact_weight: float = 0.0
    ) -> None:
        """`references` is (n, words) ids, padded with BOUNDARY. (n,) `repeats` counts each."""
        self._references, self._num_ids = references, num_ids
        num_events = repeats.sum()
        self._exact_weight = exact_weight * repeats[repeats >= _LISTED_COUNT].sum() / num_events
        rows, terms = self._terms_of(references)
        terms, which = np.unique(terms, return_inverse=True)
        counts = np.bincount(which, repeats[rows])
        # A term that one event alone has can match no other, so it only adds to the norm.
        shared = (counts > 1) & (terms // num_ids != UNKNOWN) & (terms % num_ids != UNKNOWN)
        self._terms = terms[shared]
        self._weights = np.log(num_events / counts[shared]) + _LEAST_WEIGHT
        self._rarest_weight = np.log(num_events) + _LEAST_WEIGHT
        self._vectors = self._vectors_of(references)
        # One that is cut short, or has a word outside the vocabulary, cannot be written out.
        is_whole = (references[:, 0] != BOUNDARY) & (references[:, -1] == BOUNDARY)
        self._may_win = is_whole & (references != UNKNOWN).all(axis=1)

    def rerank(
        self, weights: Floats, candidates: Indices, overlaps: Floats | None = None
    ) -> tuple[Indices, Floats]:
        """Picks, for each row of (n, references) weights, the best sentence and its utility.

        It is a reference's or, unless one does better, that row's of the (n, words) `candidates`.
        With the rows' (n, n) IoUs, a sentence loses by being like that of an earlier row.
        """
        wanted = (self._vectors.T @ weights.T).T
        candidate_vectors = self._vectors_of(candidates)
        reference_utilities = (self._vectors @ wanted.T).T + self._exact_weight * weights
        words, utilities = candidates.copy(), candidate_vectors.multiply(wanted).sum(axis=1)
        overlaps = np.zeros((len(words),) * 2) if overlaps is None else np.triu(overlaps, 1)
        for row, overlap in enumerate(overlaps):
            standing = np.where(self._may_win, reference_utilities[row], -np.inf)
            if standing[best := standing.argmax()] > utilities[row]:
                words[row] = self._references[best, : words.shape[1]]
                utilities[row] = standing[best]
            if (later := overlap.nonzero()[0]).size:
                said = self._vectors_of(words[[row]]).toarray()[0]
                # Rare terms are not in the vectors, so a sentence may seem unlike itself.
                is_same = (self._references[:, : words.shape[1]] == words[row]).all(axis=1)
                likeness = np.maximum(self._vectors @ said, is_same)
                reference_utilities[later] = _discounted(
                    reference_utilities[later], likeness, overlap[later, None]
                )
                is_same = (candidates[later] == words[row]).all(axis=1)
                likeness = np.maximum((candidate_vectors @ said)[later], is_same)
                utilities[later] = _discounted(utilities[later], likeness, overlap[later])
        return words, utilities

    def _terms_of(self, sentences: Indices) -> tuple[Indices, Indices]:
        """The row and the term id of each sentence's distinct unigrams and bigrams."""
        rows, places = np.nonzero(sentences != BOUNDARY)
        words = sentences[rows, places]
        pairs = np.where(places > 0, sentences[rows, places - 1], BOUNDARY) * self._num_ids + words
        span = self._num_ids**2
        distinct = np.unique(np.tile(rows, 2) * span + np.concatenate([words, pairs]))
        return distinct // span, distinct % span

    def _vectors_of(self, sentences: Indices) -> csr_array:
        """(sentences, shared terms), whose products are the cosine's part of the utilities."""
        rows, terms = self._terms_of(sentences)
        is_shared = np.isin(terms, self._terms)
        columns = self._terms.searchsorted(terms[is_shared])
        weights = np.full(len(terms), self._rarest_weight)
        weights[is_shared] = self._weights[columns]
        values = np.sqrt((1 - self._exact_weight) * weights / np.bincount(rows, weights)[rows])
        shape = (len(sentences), len(self._terms))
        return csr_array((values[is_shared], (rows[is_shared], columns)), shape=shape)
