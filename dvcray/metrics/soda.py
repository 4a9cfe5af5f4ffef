"""SODA_c (Fujita et al., 2020): how well a video's captions tell its story, in order."""

import math

import numpy as np

from dvcray.events import Floats
from dvcray.metrics.meteor.scoring import meteor_scores, meteor_statistics
from dvcray.metrics.metric import Metric, Pairing, VideoBatch, harmonic_mean


class Soda(Metric):
    names = ("soda_c",)

    def statistics(self, batch: VideoBatch) -> Floats:
        """(videos, files, 4): precision, recall, F1 and a 1, or zeros for a video it skips."""
        pairings = {
            (row, file): pairing
            for row, video in enumerate(batch.videos)
            if not video.is_missing
            for file, pairing in video.pairings.items()
        }
        statistics = np.zeros((len(batch.videos), len(batch.references.files), 4))
        for cell, scores in zip(pairings, _soda_scores(list(pairings.values())), strict=True):
            statistics[cell] = (*scores, 1)
        return statistics

    def scores(self, totals: Floats, num_videos: float) -> dict[str, float]:
        return {"soda_c": soda_parts(totals)["f1"]}


def soda_parts(totals: Floats) -> dict[str, float]:
    """Averages over each file's predicted videos, then over the files that have any."""
    files = [row for row in totals.tolist() if row[-1]]
    return {
        name: 100 * math.fsum(row[column] / row[-1] for row in files) / (len(files) or 1)
        for column, name in enumerate(("precision", "recall", "f1"))
    }


def _soda_scores(pairings: list[Pairing]) -> list[tuple[float, float, float]]:
    """Gives each pairing's SODA precision, recall and their harmonic mean, from 0 to 1."""
    overlapping = [pairing.ious.nonzero() for pairing in pairings]
    # Published scores give METEOR the true sentence as its hypothesis.
    pairs = [
        (pairing.reference.texts[column], pairing.predicted.texts[row])
        for pairing, (rows, columns) in zip(pairings, overlapping, strict=True)
        for row, column in zip(rows.tolist(), columns.tolist(), strict=True)
    ]
    meteor = meteor_scores(meteor_statistics(pairs))
    scores = []
    for pairing, (rows, columns) in zip(pairings, overlapping, strict=True):
        worth = pairing.ious.copy()
        worth[rows, columns] *= meteor[: len(rows)]
        meteor = meteor[len(rows) :]
        predicted_order = pairing.predicted.spans[:, 0].argsort(kind="stable")
        reference_order = pairing.reference.spans[:, 0].argsort(kind="stable")
        total = best_ordered_total(worth[predicted_order][:, reference_order])
        precision, recall = (total / (num_events or 1) for num_events in worth.shape)
        scores.append((precision, recall, harmonic_mean(precision, recall)))
    return scores


def best_ordered_total(worth: Floats) -> float:
    """The greatest total over one-to-one matchings of rows to columns that keep both in order."""
    best = np.zeros(worth.shape[1] + 1)  # with the rows so far, and each number of columns
    for row in worth:
        np.maximum.accumulate(np.maximum(best[1:], best[:-1] + row), out=best[1:])
    return float(best[-1])
