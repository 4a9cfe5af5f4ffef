"""Captions a video far longer than a model's training videos, in overlapping windows."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dvcray.events import Event, spans_of, temporal_iou
from dvcray.features.record import Stream, VideoFeatures
from dvcray.settings import Settings, positive

_FAR_LONGER = 1.5
_SAME_EVENT_IOU = 0.5


@dataclass(frozen=True)
class Windows(Settings):
    length_seconds: float = positive(1.0)
    above_seconds: float = positive(1.0)
    """Only a longer video is cut into windows."""

    @classmethod
    def fitting(cls, durations_seconds: Collection[float]) -> Self:
        """For a model that trained on videos of these lengths."""
        # Long among them, so that it holds whole events, and an outlier decides nothing.
        length, longest = np.percentile(list(durations_seconds), [75, 99]).tolist()
        return cls(length, _FAR_LONGER * longest)

    def starts(self, video: VideoFeatures) -> list[float]:
        """In seconds, evenly spread, and each at most half a window after the one before."""
        if video.duration_seconds <= self.above_seconds:
            return []
        last = video.duration_seconds - self.length_seconds
        starts: list[float] = np.linspace(
            0, last, 1 + math.ceil(2 * last / self.length_seconds)
        ).tolist()
        return starts

    def crop(self, video: VideoFeatures, start_seconds: float) -> VideoFeatures:
        streams = {}
        for name, stream in video.streams.items():
            times = stream.times_seconds
            first, after = times.searchsorted([start_seconds, start_seconds + self.length_seconds])
            rows = slice(min(first, len(times) - 1), max(after, first + 1))
            streams[name] = Stream(stream.features[rows], times[rows] - np.float32(start_seconds))
        return replace(video, duration_seconds=self.length_seconds, streams=streams)

    def merge(self, starts: Sequence[float], found: Sequence[Sequence[Event]]) -> list[Event]:
        """Each window gives the events that are centred nearer to its middle than to another's.

        Where two windows both give one event, the more confident stays.
        """
        middles = np.array(starts) + self.length_seconds / 2
        borders = [-math.inf, *(middles[:-1] + middles[1:]) / 2, math.inf]
        merged: list[Event] = []
        previous: list[Event] = []
        for start, events, low, high in zip(starts, found, borders, borders[1:], strict=False):
            shifted = (
                replace(e, start_seconds=e.start_seconds + start, end_seconds=e.end_seconds + start)
                for e in events
            )
            own = [e for e in shifted if low <= (e.start_seconds + e.end_seconds) / 2 < high]
            merged += _unbeaten(previous, own, wins_ties=True)
            previous = _unbeaten(own, previous, wins_ties=False)
        return sorted(merged + previous, key=lambda event: event.start_seconds)


def _unbeaten(events: Sequence[Event], rivals: Sequence[Event], wins_ties: bool) -> list[Event]:
    ours, theirs = (np.array([e.confidence or 0.0 for e in side]) for side in (events, rivals))
    weaker = ours[:, None] < theirs if wins_ties else ours[:, None] <= theirs
    beaten = weaker & (temporal_iou(spans_of(events), spans_of(rivals)) > _SAME_EVENT_IOU)
    return [event for event, losses in zip(events, beaten, strict=True) if not losses.any()]
