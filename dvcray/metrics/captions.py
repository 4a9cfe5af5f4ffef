"""A video's predicted and true events in the form that the protocols work on."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from dvcray.events import Event, spans_of, temporal_iou
from dvcray.metrics.ragged import Floats
from dvcray.metrics.tokenizer import tokenize


class Captions(NamedTuple):
    spans: Floats  # (events, 2) starts and ends
    texts: list[str]  # tokenised

    @classmethod
    def of(cls, events: Sequence[Event]) -> Self:
        return cls(spans_of(events), [tokenize(event.sentence) for event in events])


class Pairing(NamedTuple):
    """A video's predictions beside one reference file's events."""

    predicted: Captions
    reference: Captions
    ious: Floats  # (predicted, reference)

    @classmethod
    def of(cls, predicted: Captions, reference: Captions) -> Self:
        # Times so large that their difference overflows simply overlap nothing.
        with np.errstate(all="ignore"):
            return cls(
                predicted, reference, np.fmax(temporal_iou(predicted.spans, reference.spans), 0)
            )

    def num_paired_characters(self) -> int:
        """The size of all pairs of sentences that overlap in time: a measure of the work."""
        overlaps = self.ious > 0
        ours, theirs = (
            [len(text) + 1 for text in side.texts] for side in (self.predicted, self.reference)
        )
        return int(overlaps.sum(axis=1) @ ours + overlaps.sum(axis=0) @ theirs)


def harmonic_mean(precision: float, recall: float) -> float:
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0
