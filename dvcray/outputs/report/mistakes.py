"""Where a model's errors are: in finding events, in their boundaries, or in their sentences."""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

import numpy as np
import numpy.typing as npt
from scipy.optimize import linear_sum_assignment

from dvcray.annotations.words import split_words
from dvcray.events import Event, spans_of, temporal_iou
from dvcray.metrics.meteor.scoring import sentence_meteor

FOUND_AT_IOU = 0.5
# Most pairs of unrelated captions score below these.
_POOR_METEOR, _POOR_WORD_OVERLAP = 0.1, 0.25

Videos = Mapping[str, Sequence[Event]]
Found = Mapping[str, Mapping[tuple[int, int], float]]
"""For each video, the sentence score of each (true index, predicted index) that is paired."""


def found_events(
    truths: Videos, others: Sequence[Videos], predictions: Videos, is_english: bool
) -> Found:
    """Pairs events, and scores each sentence from 0 to 1 against its best-matching reference.

    The score is METEOR for English, and the word overlap for other languages.
    """
    pairs = {key: _pair_events(true, predictions.get(key, ())) for key, true in truths.items()}
    compared = []
    for key, own in pairs.items():
        compared += [(key, j, truths[key][i].sentence) for i, j in own]
        found = {j for _, j in own}
        for file in others:
            if found and file.get(key, truths[key]) is not truths[key]:
                more = _pair_events(file[key], predictions[key])
                compared += [(key, j, file[key][i].sentence) for i, j in more if j in found]
    said, true = [predictions[key][j].sentence for key, j, _ in compared], [c[2] for c in compared]
    values = sentence_meteor(said, true).tolist() if is_english else map(_word_overlap, said, true)
    best: dict[tuple[str, int], float] = {}
    for (key, j, _), value in zip(compared, values, strict=True):
        best[key, j] = max(value, best.get((key, j), 0.0))
    return {key: {(i, j): best[key, j] for i, j in own} for key, own in pairs.items()}


def poor_bound(models: Sequence[Found], is_english: bool) -> float:
    """The score below which a sentence is poor. It is the same for all models.

    Where most sentences match to the word, one wrong word is an error, so the bound rises to half
    of the best model's median.
    """
    scores = ([s for own in model.values() for s in own.values()] for model in models)
    least = _POOR_METEOR if is_english else _POOR_WORD_OVERLAP
    return round(max([least, *(median(own) / 2 for own in scores if own)]), 2)


def _pair_events(true: Sequence[Event], predicted: Sequence[Event]) -> list[tuple[int, int]]:
    """Makes as many one-to-one pairs as overlap enough, preferring those that overlap most."""
    iou = temporal_iou(spans_of(true), spans_of(predicted))
    enough = iou >= FOUND_AT_IOU - 1e-6
    rows, columns = linear_sum_assignment(enough * (len(true) + iou), maximize=True)
    return [(int(i), int(j)) for i, j in zip(rows, columns, strict=True) if enough[i, j]]


def _word_overlap(first: str, second: str) -> float:
    """The Dice coefficient of their sets of words."""
    ours, theirs = set(split_words(first)), set(split_words(second))
    return 2 * len(ours & theirs) / (len(ours) + len(theirs)) if ours or theirs else 1.0


def length_edges(truths: Videos) -> npt.NDArray[np.float64]:
    """The bounds of up to four groups of true events, by quartile of length."""
    lengths = _lengths([event for events in truths.values() for event in events])
    edges = np.unique(np.percentile(lengths, [0, 25, 50, 75, 100])) if len(lengths) else lengths
    return edges.repeat(2) if len(edges) == 1 else edges


def length_groups(events: Sequence[Event], edges: npt.NDArray[np.float64]) -> npt.NDArray[np.intp]:
    return np.digitize(_lengths(events), edges[1:-1])


def _lengths(events: Sequence[Event]) -> npt.NDArray[np.float64]:
    return np.array([abs(event.end_seconds - event.start_seconds) for event in events], np.float64)


def timing_mistakes(truths: Videos, predictions: Videos, pairs: Found) -> dict[str, Any]:
    """Counts timing errors. A video that the predictions lack has all its events missed."""
    found = [(truths[key][i], predictions[key][j]) for key in pairs for i, j in pairs[key]]
    true, guessed = spans_of(a for a, _ in found), spans_of(b for _, b in found)
    meteors = np.array([score for own in pairs.values() for score in own.values()])
    edges = length_edges(truths)
    groups = length_groups([event for events in truths.values() for event in events], edges)
    found_groups = length_groups([event for event, _ in found], edges)
    return {
        "missed": len(groups) - len(found),
        "true": len(groups),
        "extra": sum(len(predictions.get(key, ())) for key in truths) - len(found),
        "found": len(found),
        "boundary_seconds": np.median(np.abs(guessed - true), axis=0).tolist() if found else None,
        "late_seconds": np.mean(guessed - true, axis=0).tolist() if found else None,
        "by_length": [
            {
                "group": int(group),
                "seconds": edges[group : group + 2].tolist(),
                "events": int(count),
                "missed": int(count - (hits := found_groups == group).sum()),
                "found": 100 * hits.sum() / count,
                "meteor": 100 * meteors[hits].mean() if hits.any() else None,
            }
            for group, count in zip(*np.unique(groups, return_counts=True), strict=True)
        ],
    }
