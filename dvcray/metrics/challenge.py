"""The protocol of the ActivityNet Challenge's 2018 and 2021 toolkits, for one video."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from dvcray.events import temporal_iou
from dvcray.metrics.bleu import bleu_scores, bleu_statistics
from dvcray.metrics.captions import Captions, Floats
from dvcray.metrics.cider import Cider
from dvcray.metrics.meteor.scoring import MeteorStatistics, meteor_score, meteor_statistics
from dvcray.metrics.ngrams import Ngrams, count_ngrams
from dvcray.metrics.rouge import rouge_l

THRESHOLDS = (0.3, 0.5, 0.7, 0.9)
CHALLENGE_NAMES = (
    *("bleu_1", "bleu_2", "bleu_3", "bleu_4", "meteor", "rouge_l", "cider"),
    *("precision", "recall"),
)
NUM_COUNTED_EVENTS = 1000
# What a prediction that overlaps nothing is scored against: all that tells the toolkits apart.
# The 2021 one draws random letters, and any word that matches nothing scores the same.
GARBAGE = {2018: "abc123!@#", 2021: "qzxvjkwqhzxvjkq"}


class _Item(NamedTuple):
    """A predicted sentence and the one sentence that it is scored against."""

    hypothesis: Ngrams
    references: tuple[Ngrams]
    bleu: list[int]
    meteor: MeteorStatistics
    rouge: float


def challenge_scores(predicted: Captions, references: Sequence[Captions], toolkit: int) -> Floats:
    """(THRESHOLDS, CHALLENGE_NAMES) scores of a video, given the files that annotate it."""
    scores = np.zeros((len(THRESHOLDS), len(CHALLENGE_NAMES)))
    hypotheses = predicted.texts[:NUM_COUNTED_EVENTS]
    references = [reference for reference in references if reference.texts]
    if not hypotheses or not references:
        return scores
    spans = predicted.spans[:NUM_COUNTED_EVENTS]
    overlaps = [temporal_iou(spans, reference.spans) for reference in references]
    truths = [text for reference in references for text in reference.texts]
    overlap_rows = np.hstack(overlaps).tolist()
    item = cache(_item)  # Most pairs recur at the next threshold.
    for row, threshold in enumerate(THRESHOLDS):
        items = []
        for hypothesis, ious in zip(hypotheses, overlap_rows, strict=True):
            paired = [truth for truth, iou in zip(truths, ious, strict=True) if iou >= threshold]
            items += [item(hypothesis, truth) for truth in paired or [GARBAGE[toolkit]]]
        scores[row, :-2] = _caption_scores(items)
    scores[:, -2] = np.max([_share_found(iou.max(axis=1)) for iou in overlaps], axis=0)
    scores[:, -1] = np.max([_share_found(iou.max(axis=0)) for iou in overlaps], axis=0)
    return scores


def _item(hypothesis: str, reference: str) -> _Item:
    ours, theirs = count_ngrams(hypothesis), (count_ngrams(reference),)
    return _Item(
        ours,
        theirs,
        bleu_statistics(ours, theirs),
        meteor_statistics(hypothesis, reference),
        rouge_l(hypothesis, reference),
    )


def _caption_scores(items: Sequence[_Item]) -> list[float]:
    hypotheses, references, bleu, meteor, rouge = zip(*items, strict=True)
    cider = Cider(references)
    return [
        *bleu_scores([sum(column) for column in zip(*bleu, strict=True)]),
        meteor_score([sum(column) for column in zip(*meteor, strict=True)]),
        math.fsum(rouge) / len(items),
        math.fsum(map(cider.score, hypotheses, references)) / len(items),
    ]


def _share_found(best_ious: Floats) -> list[float]:
    ious = best_ious.tolist()
    return [sum(iou > threshold for iou in ious) / len(ious) for threshold in THRESHOLDS]
