"""A weighted vote among sentences, by the words and word pairs that they share."""

import numpy as np
import numpy.typing as npt
from scipy.sparse import csr_array

from dvcray.models.pdvc.batch import Indices
from dvcray.text.vocabulary import BOUNDARY, UNKNOWN

Floats = npt.NDArray[np.float64]

# So that a term which every sentence has still counts for something.
_LEAST_WEIGHT = 1.0


class Ballot:
    """Two sentences agree by the cosine of their terms, each weighted by its rarity.

    A sentence's agreement with the voters is the weighted sum over them. That sum is taken over
    terms first, so the cost is linear in the number of voters.
    """

    def __init__(self, voters: Indices, num_ids: int) -> None:
        """`voters` is (n, words) ids, padded with BOUNDARY."""
        self._voters, self._num_ids = voters, num_ids
        _, terms = self._terms_of(voters)
        terms, counts = np.unique(terms, return_counts=True)
        # A term that one voter alone has is not common ground, so it only lengthens its sentence.
        shared = (counts > 1) & (terms // num_ids != UNKNOWN) & (terms % num_ids != UNKNOWN)
        self._terms = terms[shared]
        self._weights = np.log(len(voters) / counts[shared]) + _LEAST_WEIGHT
        self._rarest_weight = np.log(len(voters)) + _LEAST_WEIGHT
        self._vectors = self._vectors_of(voters)
        # One that is cut short, or has a word outside the vocabulary, cannot be written out.
        is_whole = (voters[:, 0] != BOUNDARY) & (voters[:, -1] == BOUNDARY)
        self._may_win = is_whole & (voters != UNKNOWN).all(axis=1)

    def elect(self, votes: Floats, nominees: Indices) -> tuple[Indices, Floats]:
        """For each row of (n, voters) weights, the sentence that agrees best, and how well.

        It is a voter's or, unless one does better, that row's of the (n, words) `nominees`.
        """
        wanted = (self._vectors.T @ votes.T).T
        own = self._vectors_of(nominees).multiply(wanted).sum(axis=1)
        rivals = np.where(self._may_win, (self._vectors @ wanted.T).T, -np.inf)
        best, winners = rivals.max(axis=1), self._voters[rivals.argmax(axis=1)]
        words = np.where((best > own)[:, None], winners[:, : nominees.shape[1]], nominees)
        return words, np.maximum(best, own)

    def _terms_of(self, sentences: Indices) -> tuple[Indices, Indices]:
        """The row and the number of each sentence's distinct words and pairs."""
        rows, places = np.nonzero(sentences != BOUNDARY)
        words = sentences[rows, places]
        pairs = np.where(places > 0, sentences[rows, places - 1], BOUNDARY) * self._num_ids + words
        span = self._num_ids**2
        distinct = np.unique(np.tile(rows, 2) * span + np.concatenate([words, pairs]))
        return distinct // span, distinct % span

    def _vectors_of(self, sentences: Indices) -> csr_array:
        """(sentences, shared terms), whose products are the sentences' agreements."""
        rows, terms = self._terms_of(sentences)
        is_shared = np.isin(terms, self._terms)
        columns = self._terms.searchsorted(terms[is_shared])
        weights = np.full(len(terms), self._rarest_weight)
        weights[is_shared] = self._weights[columns]
        values = np.sqrt(weights / np.bincount(rows, weights)[rows])
        shape = (len(sentences), len(self._terms))
        return csr_array((values[is_shared], (rows[is_shared], columns)), shape=shape)
