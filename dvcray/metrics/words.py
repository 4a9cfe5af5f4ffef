"""Many texts as arrays of word numbers, and 64-bit keys that name phrases in any process."""

from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import chain
from typing import TypeVar

import numpy as np
import numpy.typing as npt

from dvcray.metrics.ragged import Ints, offsets_of

Keys = npt.NDArray[np.uint64]
_Item = TypeVar("_Item", bound=Hashable)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Texts:
    """The words of some texts, end to end."""

    def __init__(self, texts: Sequence[Sequence[str]]) -> None:
        self.vocabulary, self.words = numbered(chain.from_iterable(texts))
        self.vocabulary_keys = word_keys(self.vocabulary)
        self.lengths = np.fromiter(map(len, texts), np.int64)
        self.offsets = offsets_of(self.lengths)
        self.owners = np.arange(len(texts)).repeat(self.lengths)  # each word's text

    def extend(self, starts: Ints, keys: Keys, length: int) -> tuple[Ints, Keys]:
        """Adds a word to each phrase of this length, leaving out those that end their text."""
        fits = starts + length < self.offsets[self.owners[starts] + 1]
        starts = starts[fits]
        return starts, longer_keys(keys[fits], self.vocabulary_keys[self.words[starts + length]])


def numbered(items: Iterable[_Item]) -> tuple[list[_Item], Ints]:
    """The distinct items, and each item's place among them."""
    items = list(items)
    numbers = {item: number for number, item in enumerate(dict.fromkeys(items))}
    return list(numbers), np.fromiter(map(numbers.__getitem__, items), np.int64, len(items))


def word_keys(words: Iterable[str]) -> Keys:
    return np.fromiter(map(_word_key, words), np.uint64)


def longer_keys(phrases: Keys, next_words: Keys) -> Keys:
    """The keys of phrases after one more word. The empty phrase's key is 0."""
    return phrases * _MULTIPLIER + next_words


@lru_cache(maxsize=2**16)
def _word_key(word: str) -> int:
    return int.from_bytes(blake2b(word.encode(), digest_size=8).digest())
