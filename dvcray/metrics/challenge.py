"""The protocol of the ActivityNet Challenge's 2018 and 2021 toolkits."""

from collections.abc import Sequence

import numpy as np

from dvcray.events import Floats
from dvcray.metrics.bleu import bleu_scores, bleu_statistics
from dvcray.metrics.cider import cider_of_sets
from dvcray.metrics.meteor.scoring import meteor_scores, meteor_statistics
from dvcray.metrics.metric import Metric, Video, VideoBatch, harmonic_mean
from dvcray.metrics.ngrams import Items
from dvcray.metrics.ragged import offsets_of
from dvcray.metrics.rouge import rouge_l
from dvcray.metrics.words import numbered

THRESHOLDS = (0.3, 0.5, 0.7, 0.9)
NUM_COUNTED_EVENTS = 1000
# What a prediction that overlaps nothing is scored against: all that tells the toolkits apart.
# The 2021 one draws random letters, and any word that matches nothing scores the same.
GARBAGE = {2018: "abc123!@#", 2021: "qzxvjkwqhzxvjkq"}


class ThresholdMetric(Metric):
    """Averages (videos, THRESHOLDS, names) statistics over videos, and then over thresholds."""

    def scores(self, totals: Floats, num_videos: float) -> dict[str, float]:
        return self._named((100 * totals / num_videos).mean(axis=0))

    def per_threshold(self, totals: Floats, num_videos: float) -> dict[float, dict[str, float]]:
        return dict(zip(THRESHOLDS, map(self._named, 100 * totals / num_videos), strict=True))

    def _named(self, means: Floats) -> dict[str, float]:
        return dict(zip(self.names, means.tolist(), strict=True))


class ChallengeCaptions(ThresholdMetric):
    """The caption metrics, which share one class because BLEU and CIDEr count the same n-grams."""

    names = ("bleu_1", "bleu_2", "bleu_3", "bleu_4", "meteor", "rouge_l", "cider")

    def statistics(self, batch: VideoBatch) -> Floats:
        scores = np.zeros((len(batch.videos), len(THRESHOLDS), len(self.names)))
        by_video = [pair_up(video, batch.toolkit) for video in batch.videos]
        if rows := [row for row, sets in enumerate(by_video) if sets]:
            sets = [items for row in rows for items in by_video[row]]
            scores[rows] = _caption_scores(sets).reshape(len(rows), len(THRESHOLDS), -1)
        return scores


class Localization(ThresholdMetric):
    """The shares of predicted and of true events with a match. F1 comes from their means."""

    names = ("precision", "recall", "f1")
    needs_english = False

    def statistics(self, batch: VideoBatch) -> Floats:
        shares = np.zeros((len(batch.videos), len(THRESHOLDS), 2))
        for row, video in enumerate(batch.videos):
            if by_file := _counted_ious(video):
                shares[row, :, 0] = _best_share([ious.max(axis=1) for ious in by_file])
                shares[row, :, 1] = _best_share([ious.max(axis=0) for ious in by_file])
        return shares

    def _named(self, means: Floats) -> dict[str, float]:
        precision, recall = means.tolist()
        return {"precision": precision, "recall": recall, "f1": harmonic_mean(precision, recall)}


def _counted_ious(video: Video) -> list[Floats]:
    """Gives (predicted, reference) IoUs for each reference file, unless either side is empty."""
    return [each.ious[:NUM_COUNTED_EVENTS] for each in video.pairings.values() if each.ious.size]


def _best_share(best_ious_by_file: Sequence[Floats]) -> Floats:
    """Gives the share of matched events at each threshold, in the most generous file."""
    shares = [np.less.outer(THRESHOLDS, ious).sum(axis=1) / len(ious) for ious in best_ious_by_file]
    best: Floats = np.maximum.reduce(shares)
    return best


def pair_up(video: Video, toolkit: int) -> list[list[tuple[str, str]]]:
    """Lists the video's (hypothesis, reference) items at each threshold, if it has any."""
    if not (by_file := _counted_ious(video)):
        return []
    pairings, garbage = list(video.pairings.values()), GARBAGE[toolkit]
    hypotheses = pairings[0].predicted.texts[:NUM_COUNTED_EVENTS]
    truths = [text for pairing in pairings for text in pairing.reference.texts]
    sets: list[list[tuple[str, str]]] = [[] for _ in THRESHOLDS]
    for hypothesis, row in zip(hypotheses, np.hstack(by_file).tolist(), strict=True):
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
