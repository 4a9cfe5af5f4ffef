"""Makes the refining decoder's training pairs from the model's own sketches (section 3.5)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dvcray.events import Event, Floats, spans_of, temporal_iou
from dvcray.models.sgr.paragraphs import Paragraph
from dvcray.models.sgr.snippets import Grid, Indices

_MIN_IOU_WITH_ORIGINAL = 0.5
_IOU_EPSILON = 1e-6


@dataclass(frozen=True)
class RefinerPairs:
    """One video's sketched sentences, each with a segment and the sentence that it should be."""

    sentences: Paragraph
    spans: Indices
    """(sentences, 2) first and last snippets."""
    references: tuple[str, ...]


def pair_up(
    sentences: Paragraph, spans: Indices, grid: Grid, events: Sequence[Event], shift_below: float
) -> RefinerPairs:
    """A video with no events has nothing to refine towards, and gives no pairs."""
    if not events:
        return RefinerPairs([], spans[:0], ())
    truths = spans_of(events)
    chosen = closeness(grid.seconds(spans), truths).argmax(axis=1)
    spans = spans.copy()
    for span, truth in zip(spans, truths[chosen], strict=True):
        if temporal_iou(grid.seconds(span[None]), truth[None]) < shift_below - _IOU_EPSILON:
            span[:] = shifted(span, truth, grid)
    return RefinerPairs(sentences, spans, tuple(events[index].sentence for index in chosen))


def shifted(span: Indices, truth: Floats, grid: Grid) -> Indices:
    """The span closest to the truth, of all that keep half an IoU with the original."""
    candidates = np.stack(np.triu_indices(grid.num_snippets), axis=1)
    seconds = grid.seconds(candidates)
    kept = temporal_iou(seconds, grid.seconds(span[None]))[:, 0]
    allowed = np.flatnonzero(kept >= _MIN_IOU_WITH_ORIGINAL - _IOU_EPSILON)
    gains = closeness(seconds[allowed], truth[None])[:, 0].round(6)
    return np.asarray(candidates[allowed[np.lexsort((kept[allowed], gains))[-1]]])


def closeness(first: Floats, second: Floats) -> Floats:
    """(m, n) IoU where spans overlap, and minus the gap between them where they do not."""
    gaps = np.maximum(first[:, :1], second[:, 0]) - np.minimum(first[:, 1:], second[:, 1])
    return np.where(gaps > 0, -gaps, temporal_iou(first, second))
