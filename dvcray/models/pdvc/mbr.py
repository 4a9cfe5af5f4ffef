"""Minimum Bayes risk (MBR) reranking, whose utility is the tf-idf cosine of words and pairs."""

import numpy as np
import numpy.typing as npt
from scipy.sparse import csr_array

from dvcray.models.pdvc.batch import Indices
from dvcray.text.vocabulary import BOUNDARY, UNKNOWN

Floats = npt.NDArray[np.float64]

# So that a term which every sentence has still counts for something.
_LEAST_WEIGHT = 1.0


def _discounted(utilities: Floats, likeness: Floats, overlaps: Floats) -> Floats:
    """The square spares sentences that share only a few words. A negative utility stays."""
    discounts: Floats = utilities.clip(min=0) * overlaps * likeness**2
    return utilities - discounts


class MBRReranker:
    """Picks the candidate with the highest expected utility against weighted references.

    The weighted sum is taken over terms first, so the cost is linear in the number of references.
    """

    def __init__(self, references: Indices, num_ids: int) -> None:
        """`references` is (n, words) ids, padded with BOUNDARY."""
        self._references, self._num_ids = references, num_ids
        _, terms = self._terms_of(references)
        terms, counts = np.unique(terms, return_counts=True)
        # A term that one reference alone has can match no other, so it only adds to the norm.
        shared = (counts > 1) & (terms // num_ids != UNKNOWN) & (terms % num_ids != UNKNOWN)
        self._terms = terms[shared]
        self._weights = np.log(len(references) / counts[shared]) + _LEAST_WEIGHT
        self._rarest_weight = np.log(len(references)) + _LEAST_WEIGHT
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
        reference_utilities = (self._vectors @ wanted.T).T
        words, utilities = candidates.copy(), candidate_vectors.multiply(wanted).sum(axis=1)
        overlaps = np.zeros((len(words),) * 2) if overlaps is None else np.triu(overlaps, 1)
        for row, overlap in enumerate(overlaps):
            standing = np.where(self._may_win, reference_utilities[row], -np.inf)
            if standing[best := standing.argmax()] > utilities[row]:
                words[row], utilities[row] = (
                    self._references[best, : words.shape[1]],
                    standing[best],
                )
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
        """The row and the number of each sentence's distinct words and pairs."""
        rows, places = np.nonzero(sentences != BOUNDARY)
        words = sentences[rows, places]
        pairs = np.where(places > 0, sentences[rows, places - 1], BOUNDARY) * self._num_ids + words
        span = self._num_ids**2
        distinct = np.unique(np.tile(rows, 2) * span + np.concatenate([words, pairs]))
        return distinct // span, distinct % span

    def _vectors_of(self, sentences: Indices) -> csr_array:
        """(sentences, shared terms), whose products are the sentences' utilities."""
        rows, terms = self._terms_of(sentences)
        is_shared = np.isin(terms, self._terms)
        columns = self._terms.searchsorted(terms[is_shared])
        weights = np.full(len(terms), self._rarest_weight)
        weights[is_shared] = self._weights[columns]
        values = np.sqrt(weights / np.bincount(rows, weights)[rows])
        shape = (len(sentences), len(self._terms))
        return csr_array((values[is_shared], (rows[is_shared], columns)), shape=shape)
