"""Where a model's errors are: in finding events, in their boundaries, or in repeating itself."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from dvcray.events import Event, spans_of, temporal_iou
from dvcray.metrics.meteor.scoring import sentence_meteor

FOUND_AT_IOU = 0.5

Videos = Mapping[str, Sequence[Event]]


def pair_events(true: Sequence[Event], predicted: Sequence[Event]) -> list[tuple[int, int]]:
    """Makes as many one-to-one pairs as overlap enough, preferring those that overlap most."""
    iou = temporal_iou(spans_of(true), spans_of(predicted))
    enough = iou >= FOUND_AT_IOU - 1e-6
    rows, columns = linear_sum_assignment(enough * (len(true) + iou), maximize=True)
    return [(int(i), int(j)) for i, j in zip(rows, columns, strict=True) if enough[i, j]]


def timing_mistakes(
    truths: Videos, predictions: Videos, pairs: Mapping[str, Sequence[tuple[int, int]]]
) -> dict[str, Any]:
    """Counts timing errors. A video that the predictions lack has all its events missed."""
    found = [(truths[key][i], predictions[key][j]) for key in pairs for i, j in pairs[key]]
    true, guessed = spans_of(a for a, _ in found), spans_of(b for _, b in found)
    lengths = np.abs(np.diff(spans_of(e for events in truths.values() for e in events))).ravel()
    meteors = sentence_meteor([b.sentence for _, b in found], [a.sentence for a, _ in found])
    edges = np.unique(np.percentile(lengths, [0, 25, 50, 75, 100])) if len(lengths) else lengths
    edges = edges.repeat(2) if len(edges) == 1 else edges
    groups, found_groups = (np.digitize(x, edges[1:-1]) for x in (lengths, np.diff(true).ravel()))
    return {
        "missed": len(lengths) - len(found),
        "true": len(lengths),
        "extra": sum(len(predictions.get(key, ())) for key in truths) - len(found),
        "found": len(found),
        "boundary_seconds": np.median(np.abs(guessed - true), axis=0).tolist() if found else None,
        "late_seconds": np.mean(guessed - true, axis=0).tolist() if found else None,
        "by_length": [
            {
                "seconds": edges[group : group + 2].tolist(),
                "events": int(count),
                "found": 100 * (hits := found_groups == group).sum() / count,
                "meteor": 100 * meteors[hits].mean() if hits.any() else None,
            }
            for group, count in zip(*np.unique(groups, return_counts=True), strict=True)
        ],
    }
