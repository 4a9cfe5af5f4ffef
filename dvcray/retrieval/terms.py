"""Exact words for search: each word's stem, and each pair of neighbours, as a 32-bit hash."""

import re
import unicodedata
import zlib
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import numpy.typing as npt

from dvcray.annotations.words import split_words
from dvcray.events import Floats
from dvcray.text.stop_words import STOP_WORDS
from dvcray.text.word_lists import stems

Terms = npt.NDArray[np.uint32]

_ACCENTS = re.compile("[\u0300-\u036f]")
_SIGNS = re.compile(r"['()\[\]{}<>#*&%$@+=|~^`]")
# A few videos cannot show which words are common, so the list of stop words does.
_STOP_WEIGHT = 0.1
_PAIRS_SHARE = 0.2


def terms_of(text: str) -> Terms:
    return np.unique(_hashed(_terms(_words_of(text))))


@dataclass(frozen=True)
class QueryTerms:
    hashes: Terms
    """(terms,) distinct and in ascending order."""
    weights: Floats
    is_pair: npt.NDArray[np.bool_]

    @classmethod
    def of(cls, text: str) -> Self:
        words = _words_of(text)
        weights = [_STOP_WEIGHT if word in STOP_WORDS else 1.0 for word in words]
        weights += [first * second for first, second in pairwise(weights)]
        hashes, firsts = np.unique(_hashed(_terms(words)), return_index=True)
        return cls(hashes, np.array(weights)[firsts], firsts >= len(words))

    def found_in(self, terms: Terms) -> tuple[npt.NDArray[np.intp], npt.NDArray[np.intp]]:
        """Gives the places in `terms` that hold one of the query's, and which one each holds."""
        places = np.flatnonzero(np.isin(terms, self.hashes, kind="sort"))
        return places, self.hashes.searchsorted(terms[places])

    def shares(self, counts: npt.NDArray[np.int64], num_texts: int) -> Floats:
        """(terms,) weights that sum to 1, given how many of the texts have each term.

        They follow BM25's inverse document frequency, so a name counts for more than a usual word.
        """
        weights = self.weights * np.log1p((num_texts - counts + 0.5) / (counts + 0.5))
        pairs, words = weights * self.is_pair, weights * ~self.is_pair
        if pairs.any():
            weights = (1 - _PAIRS_SHARE) * words / words.sum() + _PAIRS_SHARE * pairs / pairs.sum()
        shares: Floats = weights / weights.sum()
        return shares


def _words_of(text: str) -> list[str]:
    """Case and accents are dropped, since transcripts and typists differ in both."""
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))
    return _SIGNS.sub(" ", " ".join(split_words(bare))).split()


def _terms(words: list[str]) -> list[str]:
    """A pair has no space, so that "wifi" finds "Wi-Fi", and "1200" finds "1,200"."""
    stemmed = stems(words)
    return [*stemmed, *map("".join, pairwise(stemmed))]


def _hashed(terms: list[str]) -> Terms:
    return np.array([zlib.crc32(term.encode()) for term in terms], np.uint32)
