"""Finds every way in which words of a hypothesis and of a reference could be matched."""

from functools import lru_cache
from typing import NamedTuple

from dvcray.metrics.meteor.normalization import normalize
from dvcray.metrics.meteor.paraphrases import KEY_MASK, KEY_MULTIPLIER, find_phrase, word_key
from dvcray.metrics.meteor.stemmer import stem
from dvcray.metrics.meteor.word_lists import synonym_sets

EXACT, STEM, SYNONYM, PARAPHRASE = range(4)

# Its kind, then a start and an end among the hypothesis's words, then among the reference's.
Match = tuple[int, int, int, int, int]


class _Word(NamedTuple):
    stem: str
    synsets: frozenset[str]
    key: int


@lru_cache(maxsize=2**16)
def _look_up(word: str) -> _Word:
    return _Word(stem(word), synonym_sets(word), word_key(word))


class Sentence:
    """All that can be worked out about one side of a pair before the other is known."""

    __slots__ = ("entries", "paraphrases", "phrases", "places", "stems", "synsets", "words")

    def __init__(self, text: str) -> None:
        self.words = normalize(text)
        self.entries = [_look_up(word) for word in self.words]
        self.places: dict[str, list[int]] = {}
        self.stems: dict[str, list[int]] = {}
        self.phrases: dict[int, list[tuple[int, int]]] = {}
        self.paraphrases: list[tuple[int, int, dict[int, int]]] = []
        keys = [entry.key for entry in self.entries]
        for start, (word, entry) in enumerate(zip(self.words, self.entries, strict=True)):
            self.places.setdefault(word, []).append(start)
            self.stems.setdefault(entry.stem, []).append(start)
            key = 0
            for end in range(start + 1, len(keys) + 1):
                key = (key * KEY_MULTIPLIER + keys[end - 1]) & KEY_MASK
                if (phrase := find_phrase(key)) is None:
                    break
                self.phrases.setdefault(phrase.number, []).append((start, end))
                if phrase.paraphrases:
                    self.paraphrases.append((start, end, phrase.paraphrases))


def find_matches(hypothesis: Sentence, reference: Sentence) -> list[list[Match]]:
    """The matches that start at each reference word. Their order breaks the search's ties."""
    matches: list[list[Match]] = [
        [(EXACT, i, i + 1, j, j + 1) for i in hypothesis.places.get(word, ())]
        for j, word in enumerate(reference.words)
    ]
    if hypothesis.words == reference.words:
        return matches
    for j, (word, entry) in enumerate(zip(reference.words, reference.entries, strict=True)):
        for i in hypothesis.stems.get(entry.stem, ()):
            if hypothesis.words[i] != word:
                matches[j].append((STEM, i, i + 1, j, j + 1))
        for i, other in enumerate(hypothesis.entries):
            if not entry.synsets.isdisjoint(other.synsets) and hypothesis.words[i] != word:
                matches[j].append((SYNONYM, i, i + 1, j, j + 1))
    for start, end, ranks in reference.paraphrases:
        for number in sorted(ranks.keys() & hypothesis.phrases.keys(), key=ranks.__getitem__):
            for span in hypothesis.phrases[number]:
                matches[start].append((PARAPHRASE, *span, start, end))
    for start, end, ranks in hypothesis.paraphrases:
        for number in sorted(ranks.keys() & reference.phrases.keys(), key=ranks.__getitem__):
            for span in reference.phrases[number]:
                matches[span[0]].append((PARAPHRASE, start, end, *span))
    return matches
