"""A weighted vote among sentences, by the words and word pairs that they share."""

import numpy as np
import numpy.typing as npt
from scipy.sparse import csr_array

from dvcray.models.pdvc.batch import Indices
from dvcray.text.vocabulary import BOUNDARY, UNKNOWN

Floats = npt.NDArray[np.float64]

# So that a term which every sentence has still counts for something.
_LEAST_WEIGHT = 1.0


def _discounted(agreements: Floats, likeness: Floats, overlaps: Floats) -> Floats:
    """The square spares sentences that share only a few words. A negative agreement stays."""
    discounts: Floats = agreements.clip(min=0) * overlaps * likeness**2
    return agreements - discounts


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

    def elect(
        self, votes: Floats, nominees: Indices, overlaps: Floats | None = None
    ) -> tuple[Indices, Floats]:
        """For each row of (n, voters) weights, the sentence that agrees best, and how well.

        It is a voter's or, unless one does better, that row's of the (n, words) `nominees`.
        With the rows' (n, n) IoUs, a sentence loses by being like that of an earlier row.
        """
        wanted = (self._vectors.T @ votes.T).T
        nominated = self._vectors_of(nominees)
        rivals = (self._vectors @ wanted.T).T
        words, agreements = nominees.copy(), nominated.multiply(wanted).sum(axis=1)
        overlaps = np.zeros((len(words),) * 2) if overlaps is None else np.triu(overlaps, 1)
        for row, overlap in enumerate(overlaps):
            standing = np.where(self._may_win, rivals[row], -np.inf)
            if standing[best := standing.argmax()] > agreements[row]:
                words[row], agreements[row] = self._voters[best, : words.shape[1]], standing[best]
            if (later := overlap.nonzero()[0]).size:
                said = self._vectors_of(words[[row]]).toarray()[0]
                # Rare terms are not in the vectors, so a sentence may seem unlike itself.
                is_same = (self._voters[:, : words.shape[1]] == words[row]).all(axis=1)
                likeness = np.maximum(self._vectors @ said, is_same)
                rivals[later] = _discounted(rivals[later], likeness, overlap[later, None])
                is_same = (nominees[later] == words[row]).all(axis=1)
                likeness = np.maximum((nominated @ said)[later], is_same)
                agreements[later] = _discounted(agreements[later], likeness, overlap[later])
        return words, agreements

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
