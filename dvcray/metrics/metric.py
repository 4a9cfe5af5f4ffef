"""The type of a metric, and the videos that it is given."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from dvcray.events import Event, Floats, spans_of, temporal_iou
from dvcray.metrics.references import References
from dvcray.metrics.tokenizer import tokenize


class Captions(NamedTuple):
    spans: Floats  # (events, 2) starts and ends
    texts: list[str]  # tokenised

    @classmethod
    def of(cls, events: Sequence[Event]) -> Self:
        return cls(spans_of(events), [tokenize(event.sentence) for event in events])


class Pairing(NamedTuple):
    """A video's predictions beside one reference file's events. Either side may be empty."""

    predicted: Captions
    reference: Captions
    ious: Floats  # (predicted, reference)

    @classmethod
    def of(cls, predicted: Captions, reference: Captions) -> Self:
        # Times so large that their difference overflows simply overlap nothing.
        with np.errstate(all="ignore"):
            ious = np.fmax(temporal_iou(predicted.spans, reference.spans), 0)
        return cls(predicted, reference, ious)


class Video(NamedTuple):
    id: str
    events: Sequence[Event]  # as predicted
    is_missing: bool  # from the predictions, so it has no events
    pairings: dict[int, Pairing]  # by reference file; none if only paragraph files have the video


class VideoBatch(NamedTuple):
    videos: Sequence[Video]
    references: References
    toolkit: int


class Metric(ABC):
    """Statistics for each video, then scores from their sum. List it in `registry.METRICS`.

    Because statistics add up, workers can each score a shard and the bootstrap can resample videos.
    """

    names: tuple[str, ...]
    """The scores that it gives, in lower case. Selection and promotion take higher as better."""
    needs_english = True

    @abstractmethod
    def statistics(self, batch: VideoBatch) -> Floats:
        """Computes (videos, ...) statistics. A video's row must not depend on the other videos."""

    def scores(self, totals: Floats, num_videos: float) -> dict[str, float]:
        """Turns the sum of the videos' rows into scores on the 0-100 scale.

        The default suits (videos, names) statistics from 0 to 1: it takes the mean over videos.
        """
        means = np.ravel(100 * totals / num_videos).tolist()
        if isinstance(self.names, str) or len(means) != len(self.names):
            raise ValueError(
                f"{type(self).__name__}.names must be a tuple with a name for each of its "
                f"{len(means)} statistics, not {self.names!r}"
            )
        return dict(zip(self.names, means, strict=True))

    def per_threshold(self, totals: Floats, num_videos: float) -> dict[float, dict[str, float]]:
        """Gives the scores at each temporal IoU threshold, if the metric has thresholds."""
        return {}


def harmonic_mean(precision: float, recall: float) -> float:
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0
