"""The protocol of the ActivityNet Challenge's 2018 and 2021 toolkits."""

from collections.abc import Sequence

import numpy as np

from dvcray.metrics.bleu import bleu_scores, bleu_statistics
from dvcray.metrics.captions import Pairing
from dvcray.metrics.cider import cider_of_sets
from dvcray.metrics.meteor.scoring import meteor_scores, meteor_statistics
from dvcray.metrics.ngrams import Items
from dvcray.metrics.ragged import Floats, offsets_of
from dvcray.metrics.rouge import rouge_l
from dvcray.metrics.words import numbered

THRESHOLDS = (0.3, 0.5, 0.7, 0.9)
CHALLENGE_NAMES = (
    *("bleu_1", "bleu_2", "bleu_3", "bleu_4", "meteor", "rouge_l", "cider"),
    *("precision", "recall"),
)
NUM_COUNTED_EVENTS = 1000
# What a prediction that overlaps nothing is scored against: all that tells the toolkits apart.
# The 2021 one draws random letters, and any word that matches nothing scores the same.
GARBAGE = {2018: "abc123!@#", 2021: "qzxvjkwqhzxvjkq"}


def challenge_scores(videos: Sequence[Sequence[Pairing]], toolkit: int) -> Floats:
    """(videos, THRESHOLDS, CHALLENGE_NAMES), given a pairing per file that annotates each video."""
    scores = np.zeros((len(videos), len(THRESHOLDS), len(CHALLENGE_NAMES)))
    scored, sets = [], []
    for number, video in enumerate(videos):
        if pairings := [pairing for pairing in video if pairing.ious.size]:
            overlaps = [pairing.ious[:NUM_COUNTED_EVENTS] for pairing in pairings]
            scores[number, :, -2] = _best_share([ious.max(axis=1) for ious in overlaps])
            scores[number, :, -1] = _best_share([ious.max(axis=0) for ious in overlaps])
            truths = [text for pairing in pairings for text in pairing.reference.texts]
            hypotheses = pairings[0].predicted.texts[:NUM_COUNTED_EVENTS]
            sets += _pair_up(hypotheses, truths, np.hstack(overlaps), GARBAGE[toolkit])
            scored.append(number)
    if scored:
        scores[scored, :, :-2] = _caption_scores(sets).reshape(len(scored), len(THRESHOLDS), -1)
    return scores


def _best_share(best_ious_by_file: Sequence[Floats]) -> Floats:
    """Gives the share of matched events at each threshold, in the most generous file."""
    shares = [np.less.outer(THRESHOLDS, ious).sum(axis=1) / len(ious) for ious in best_ious_by_file]
    best: Floats = np.maximum.reduce(shares)
    return best


def _pair_up(
    hypotheses: list[str], truths: list[str], ious: Floats, garbage: str
) -> list[list[tuple[str, str]]]:
    """The video's set of (hypothesis, reference) items at each threshold."""
    sets: list[list[tuple[str, str]]] = [[] for _ in THRESHOLDS]
    for hypothesis, row in zip(hypotheses, ious.tolist(), strict=True):
        near = list(zip(truths, row, strict=True))
        for items, threshold in zip(sets, THRESHOLDS, strict=True):
            near = [(truth, iou) for truth, iou in near if iou >= threshold]
            items += [(hypothesis, truth) for truth, _ in near] or [(hypothesis, garbage)]
    return sets


def _caption_scores(sets: Sequence[Sequence[tuple[str, str]]]) -> Floats:
    """(sets, 7): BLEU 1 to 4, METEOR, ROUGE-L and CIDEr of sets, none of them empty."""
    pairs = [pair for items in sets for pair in items]
    distinct, which = numbered(pairs)
    sizes = np.fromiter(map(len, sets), np.int64)
    starts = offsets_of(sizes)[:-1]
    items = Items([pair[0] for pair in pairs], [pair[1:] for pair in pairs])
    rouge = np.array([rouge_l(*pair) for pair in distinct])[which]
    cider = cider_of_sets(items, np.arange(len(sets)).repeat(sizes))
    return np.column_stack(
        (
            bleu_scores(np.add.reduceat(bleu_statistics(items), starts)),
            meteor_scores(np.add.reduceat(meteor_statistics(distinct)[which], starts)),
            np.add.reduceat(rouge, starts) / sizes,
            np.add.reduceat(cider, starts) / sizes,
        )
    )
