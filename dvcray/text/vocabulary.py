"""Words to ids and back."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self

from dvcray.annotations.words import join_words, split_words

BOUNDARY = 0
"""Starts, ends and pads a sentence."""
UNKNOWN = 1
"""Stands for a rare word in training. Decoding never emits it."""
_NUM_SPECIAL = 2


class Vocabulary:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = tuple(words)
        self._ids = {word: index for index, word in enumerate(self.words, _NUM_SPECIAL)}

    @classmethod
    def from_sentences(cls, sentences: Iterable[str], min_count: int = 1) -> Self:
        """The words seen at least `min_count` times, most frequent first."""
        counts = Counter(word for sentence in sentences for word in split_words(sentence))
        kept = [word for word, count in counts.items() if count >= min_count]
        return cls(sorted(kept, key=lambda word: (-counts[word], word)))

    def __len__(self) -> int:
        """The number of ids, the special ones included."""
        return len(self.words) + _NUM_SPECIAL

    def encode(self, sentence: str) -> list[int]:
        """The ids of a sentence's words, with no boundary at either end."""
        return [self._ids.get(word, UNKNOWN) for word in split_words(sentence)]

    def decode(self, ids: Iterable[int]) -> str:
        """The sentence that ends at the first boundary."""
        words = []
        for index in ids:
            if index == BOUNDARY:
                break
            if index != UNKNOWN:
                words.append(self.words[index - _NUM_SPECIAL])
        return join_words(words)
