"""METEOR's statistics for a pair of texts, and the score of any sum of them."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from dvcray.metrics.meteor.alignment import align
from dvcray.metrics.meteor.matching import Sentence, find_matches
from dvcray.metrics.meteor.word_lists import function_words
from dvcray.metrics.tokenizer import tokenize

_ALPHA, _BETA, _GAMMA = 0.85, 0.2, 0.6
# Weights are scaled to whole numbers, so that sums are exact in any order.
_CONTENT_WEIGHT, _FUNCTION_WEIGHT = 3, 1  # delta = 0.75
_KIND_WEIGHTS = (5, 3, 4, 3)  # exact 1, stem 0.6, synonym 0.8, paraphrase 0.6


class MeteorStatistics(NamedTuple):
    """These add up over pairs."""

    hypothesis_weight: int
    reference_weight: int
    matched_hypothesis_weight: int
    matched_reference_weight: int
    num_matched_words: int  # on both sides together
    num_chunks: int


def sentence_meteor(hypothesis: str, reference: str) -> float:
    """METEOR of two raw sentences, from 0 to 1."""
    return meteor_score(meteor_statistics(tokenize(hypothesis), tokenize(reference)))


def meteor_statistics(hypothesis: str, reference: str) -> MeteorStatistics:
    """The statistics of two texts that are already tokenised and in lower case."""
    ours, our_weights = _analyse(hypothesis)
    theirs, their_weights = _analyse(reference)
    our_matched = their_matched = num_words = num_chunks = 0
    previous_ends = None
    for kind, start, end, their_start, their_end in align(
        find_matches(ours, theirs), len(ours.words)
    ):
        our_matched += _KIND_WEIGHTS[kind] * sum(our_weights[start:end])
        their_matched += _KIND_WEIGHTS[kind] * sum(their_weights[their_start:their_end])
        num_words += end - start + their_end - their_start
        num_chunks += previous_ends != (start, their_start)
        previous_ends = end, their_end
    if num_chunks == 1 and num_words == len(our_weights) + len(their_weights):
        num_chunks = 0  # A whole match in one piece is not fragmented.
    full = _KIND_WEIGHTS[0]
    return MeteorStatistics(
        full * sum(our_weights),
        full * sum(their_weights),
        our_matched,
        their_matched,
        num_words,
        num_chunks,
    )


def best_meteor_statistics(hypothesis: str, references: Iterable[str]) -> MeteorStatistics:
    """Against the reference that scores best. The first wins a tie."""
    return max((meteor_statistics(hypothesis, text) for text in references), key=meteor_score)


def meteor_score(statistics: Sequence[float]) -> float:
    """From 0 to 1, for one pair's `MeteorStatistics` or for their sum over a set."""
    our_weight, their_weight, our_matched, their_matched, num_words, num_chunks = statistics
    if not num_words:
        return 0.0
    precision, recall = our_matched / our_weight, their_matched / their_weight
    mean = precision * recall / (_ALPHA * precision + (1 - _ALPHA) * recall)
    return float(mean * (1 - _GAMMA * (2 * num_chunks / num_words) ** _BETA))


@lru_cache(maxsize=2**10)
def _analyse(text: str) -> tuple[Sentence, list[int]]:
    sentence, light = Sentence(text), function_words()
    return sentence, [_FUNCTION_WEIGHT if w in light else _CONTENT_WEIGHT for w in sentence.words]
