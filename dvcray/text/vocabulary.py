"""Words to ids and back."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self

BOUNDARY = 0
"""Starts, ends and pads a sentence."""
UNKNOWN = 1
"""Stands for a rare word in training. Decoding never emits it."""
_NUM_SPECIAL = 2

_SEPARATORS = re.compile(r'\\n|[,:!_;\-.?/"\\]')
_CURLY_APOSTROPHES = "\u2018\u2019"
# Catalan's middle dot, and Hebrew's geresh and gershayim.
_WITHIN_WORDS = "\u00b7\u05f3\u05f4"
# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words.
_UNSPACED = "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"


def split_words(sentence: str) -> list[str]:
    """PDVC's tokenisation: lower case, with apostrophes and brackets kept.

    In a script that has no spaces, each character is a word.
    """
    if not sentence.isascii():
        sentence = "".join(map(_plain, unicodedata.normalize("NFC", sentence)))
        sentence = re.sub(_UNSPACED, r" \g<0> ", sentence)
    return _SEPARATORS.sub(" ", sentence).lower().split()


def _plain(character: str) -> str:
    if character in _CURLY_APOSTROPHES:
        return "'"
    is_mark = not character.isascii() and unicodedata.category(character).startswith("P")
    return " " if is_mark and character not in _WITHIN_WORDS else character


def join_words(words: Sequence[str]) -> str:
    """With a full stop, unless there are none."""
    text = re.sub(f"(?<={_UNSPACED}) (?={_UNSPACED})", "", " ".join(words))
    return text and text + ("\u3002" if "\u3040" <= text[-1] <= "\u9fff" else ".")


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
