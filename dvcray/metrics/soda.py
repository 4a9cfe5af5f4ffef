"""SODA_c (Fujita et al., 2020), for one video and one reference file."""

from collections.abc import Sequence

import numpy as np

from dvcray.events import temporal_iou
from dvcray.metrics.captions import Captions, harmonic_mean
from dvcray.metrics.meteor.scoring import meteor_score, meteor_statistics


def soda_scores(predicted: Captions, reference: Captions) -> tuple[float, float, float]:
    """Precision, recall and their harmonic mean, from 0 to 1."""
    if not predicted.texts or not reference.texts:
        return 0.0, 0.0, 0.0
    predicted, reference = _by_start(predicted), _by_start(reference)
    overlaps = temporal_iou(predicted.spans, reference.spans).tolist()
    # Published scores give METEOR the true sentence as its hypothesis.
    worth = [
        [
            iou * meteor_score(meteor_statistics(truth, text)) if iou > 0 else 0.0
            for truth, iou in zip(reference.texts, ious, strict=True)
        ]
        for text, ious in zip(predicted.texts, overlaps, strict=True)
    ]
    total = best_ordered_total(worth)
    precision, recall = total / len(predicted.texts), total / len(reference.texts)
    return precision, recall, harmonic_mean(precision, recall)


def best_ordered_total(worth: Sequence[Sequence[float]]) -> float:
    """The greatest total over one-to-one matchings of rows to columns that keep both in order."""
    best = [0.0] * (len(worth[0]) + 1 if worth else 1)
    for row in worth:
        above, best = best, [0.0]
        for column, value in enumerate(row):
            best.append(max(above[column] + value, above[column + 1], best[column]))
    return best[-1]


def _by_start(captions: Captions) -> Captions:
    order = np.argsort(captions.spans[:, 0], kind="stable")
    return Captions(captions.spans[order], [captions.texts[place] for place in order.tolist()])
