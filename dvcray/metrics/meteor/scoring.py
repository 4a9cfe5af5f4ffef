"""METEOR's statistics for pairs of texts, and the score of any sum of them."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from dvcray.errors import InputError
from dvcray.events import Floats
from dvcray.metrics.limits import check_sentences
from dvcray.metrics.meteor.alignment import align
from dvcray.metrics.meteor.matching import TooManyMatchesError, find_matches
from dvcray.metrics.meteor.normalization import normalize
from dvcray.metrics.ragged import Ints, offsets_of
from dvcray.metrics.tokenizer import tokenize
from dvcray.metrics.words import Texts, numbered
from dvcray.runtime.groups import within_budget
from dvcray.text.word_lists import function_words

# The weights of the hypothesis and of the reference, the weights of their matched words, the number
# of matched words on both sides together, and the number of chunks.
NUM_METEOR_STATISTICS = 6

_ALPHA, _BETA, _GAMMA = 0.85, 0.2, 0.6
# Weights are scaled to whole numbers, so that sums are exact in any order.
_CONTENT_WEIGHT, _FUNCTION_WEIGHT = 3, 1  # delta = 0.75
_KIND_WEIGHTS = np.array([5, 3, 4, 3, 3])  # exact 1, stem 0.6, synonym 0.8, paraphrase 0.6
_WORDS_PER_BATCH = 20_000
_WORDS_PER_PAIR = 4  # what even an empty pair costs

_Words = tuple[str, ...]


def sentence_meteor(hypotheses: Sequence[str], references: Sequence[str]) -> Floats:
    """METEOR, from 0 to 1, of each raw sentence against the reference in the same place.

    Pairs are aligned together, so pass all that you have in one call.
    """
    if isinstance(hypotheses, str) or isinstance(references, str):
        raise TypeError("sentence_meteor takes two lists of sentences")
    if len(hypotheses) != len(references):
        raise InputError(
            f"{len(hypotheses)} hypotheses cannot pair with {len(references)} references"
        )
    check_sentences(hypotheses, "hypothesis")
    check_sentences(references, "reference")
    pairs = zip(map(tokenize, hypotheses), map(tokenize, references), strict=True)
    return meteor_scores(meteor_statistics(list(pairs)))


def meteor_statistics(pairs: Sequence[tuple[str, str]], *, strict: bool = True) -> Floats:
    """(pairs, NUM_METEOR_STATISTICS) of tokenised hypotheses and references. Rows add up.

    A pair that matches in too many ways to align is an error or, without `strict`, a row of NaN.
    """
    distinct, which = numbered(pairs)
    words = {text: tuple(normalize(text)) for text in {text for pair in distinct for text in pair}}
    split = [(words[hypothesis], words[reference]) for hypothesis, reference in distinct]
    sizes = np.array([len(ours) + len(theirs) + _WORDS_PER_PAIR for ours, theirs in split])
    # A batch takes as many steps as its longest reference has words, so like goes with like.
    order = sizes.argsort(kind="stable")
    statistics = np.zeros((len(split), NUM_METEOR_STATISTICS))
    for batch in within_budget(sizes[order].tolist(), _WORDS_PER_BATCH):
        statistics[order[batch]] = _in_parts([split[place] for place in order[batch]], strict)
    return statistics[which]


def meteor_scores(statistics: Floats) -> Floats:
    """Gives METEOR from 0 to 1, for (..., NUM_METEOR_STATISTICS) statistics of pairs or sets."""
    our_weight, their_weight, ours, theirs, num_words, num_chunks = np.moveaxis(statistics, -1, 0)
    # The weighted harmonic mean of precision and recall, in a form that is 0 with no match.
    divisor = _ALPHA * ours * their_weight + (1 - _ALPHA) * theirs * our_weight
    mean = ours * (theirs / np.maximum(divisor, 1))
    fragmentation = 2 * num_chunks / np.maximum(num_words, 1)
    scores: Floats = mean * (1 - _GAMMA * fragmentation**_BETA)
    return scores


def _in_parts(pairs: Sequence[tuple[_Words, _Words]], strict: bool) -> Floats:
    try:
        return _batch_statistics(pairs).astype(np.float64)
    except TooManyMatchesError:
        if half := len(pairs) // 2:
            return np.vstack((_in_parts(pairs[:half], strict), _in_parts(pairs[half:], strict)))
        if not strict:
            return np.full((1, NUM_METEOR_STATISTICS), np.nan)
        ours, theirs = (f"{' '.join(words)!r:.30}... ({len(words):,} words)" for words in pairs[0])
        raise InputError(f"{ours} and {theirs} match in too many ways to align") from None


def _batch_statistics(pairs: Sequence[tuple[_Words, _Words]]) -> Ints:
    distinct, which = numbered(words for pair in pairs for words in pair)
    texts, ours, theirs = Texts(distinct), which[0::2], which[1::2]
    kept = align(find_matches(texts, ours, theirs), texts.lengths[ours], texts.lengths[theirs])

    is_light = np.fromiter(map(function_words().__contains__, texts.vocabulary), np.bool_)
    weight_before = offsets_of(np.where(is_light, _FUNCTION_WEIGHT, _CONTENT_WEIGHT)[texts.words])
    whole_weights = _KIND_WEIGHTS[0] * np.diff(weight_before[texts.offsets])

    def by_pair(values: npt.NDArray[np.int64 | np.bool_]) -> Ints:
        return np.bincount(kept.pair, values, len(pairs)).astype(np.int64)

    def matched_weights(side: Ints, starts: Ints, lengths: Ints) -> Ints:
        starts = texts.offsets[side[kept.pair]] + starts
        weights = weight_before[starts + lengths] - weight_before[starts]
        return by_pair(_KIND_WEIGHTS[kept.kind] * weights)

    opens_chunk = np.diff(kept.pair, prepend=-1) > 0
    opens_chunk[1:] |= np.diff(kept.start) != kept.length[:-1]
    opens_chunk[1:] |= np.diff(kept.reference_start) != kept.reference_length[:-1]
    num_words, num_chunks = by_pair(kept.length + kept.reference_length), by_pair(opens_chunk)
    # A whole match in one piece is not fragmented.
    num_chunks[(num_chunks == 1) & (num_words == texts.lengths[ours] + texts.lengths[theirs])] = 0
    return np.column_stack(
        (
            whole_weights[ours],
            whole_weights[theirs],
            matched_weights(ours, kept.start, kept.length),
            matched_weights(theirs, kept.reference_start, kept.reference_length),
            num_words,
            num_chunks,
        )
    )
