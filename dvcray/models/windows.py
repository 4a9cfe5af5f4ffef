"""Captions a video far longer than a model's training videos, in overlapping windows."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from dvcray.events import Event
from dvcray.features.record import Stream, VideoFeatures
from dvcray.settings import Settings, positive

_FAR_LONGER = 1.5

Window = tuple[float, float]
"""Its start and end, in seconds."""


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

    def over(self, video: VideoFeatures) -> list[Window]:
        """Their edges lie where the picture changes most, which seldom is within an event."""
        if video.duration_seconds <= self.above_seconds:
            return []
        stream, length = next(iter(video.streams.values())), self.length_seconds
        windows, start = [], 0.0
        while video.duration_seconds - start > length:
            end = _sharpest_change(stream, start + length * 2 / 3, start + length)
            windows.append((start, end))
            start = _sharpest_change(stream, end - length / 2, end - length / 4)
        return [*windows, (start, video.duration_seconds)]


def _sharpest_change(stream: Stream, earliest_seconds: float, latest_seconds: float) -> float:
    rows = slice(*stream.times_seconds.searchsorted([earliest_seconds, latest_seconds]))
    times, features = stream.times_seconds[rows], stream.features[rows].astype(np.float32)
    if len(times) < 2:
        return latest_seconds
    changes = np.linalg.norm(np.diff(features, axis=0), axis=1)
    # The latest of equals, so that a still picture needs few windows.
    before = np.flatnonzero(changes == changes.max())[-1]
    return float(times[before : before + 2].mean())


def crop(video: VideoFeatures, window: Window) -> VideoFeatures:
    (start, end), streams = window, {}
    for name, stream in video.streams.items():
        times = stream.times_seconds
        first, after = times.searchsorted(window)
        rows = slice(min(first, len(times) - 1), max(after, first + 1))
        streams[name] = Stream(stream.features[rows], times[rows] - np.float32(start))
    return replace(video, duration_seconds=end - start, streams=streams)


class _Sighting(NamedTuple):
    event: Event
    window: int
    depth_seconds: float
    """From its centre to the nearest place where its window cuts the video."""


def merge(windows: Sequence[Window], found: Sequence[Sequence[Event]]) -> list[Event]:
    """An event near a window's edge may be a fragment, so those that lie deeper come first.

    One is dropped if an event that was kept from another window covers most of it.
    """
    sightings = []
    for number, ((start, end), events) in enumerate(zip(windows, found, strict=True)):
        low = start if number else -math.inf
        high = end if number < len(windows) - 1 else math.inf
        for event in events:
            first, last = start + event.start_seconds, start + event.end_seconds
            depth = min((first + last) / 2 - low, high - (first + last) / 2)
            shifted = replace(event, start_seconds=first, end_seconds=last)
            sightings.append(_Sighting(shifted, number, depth))

    starts, ends = np.array(windows).T
    kept: list[list[Event]] = [[] for _ in windows]
    for event, own, _ in sorted(sightings, key=lambda each: -each.depth_seconds):
        near = range(ends.searchsorted(event.start_seconds), starts.searchsorted(event.end_seconds))
        if not any(_covers(rival, event) for n in near if n != own for rival in kept[n]):
            kept[own].append(event)
    return sorted((e for events in kept for e in events), key=lambda event: event.start_seconds)


def _covers(rival: Event, event: Event) -> bool:
    start = max(rival.start_seconds, event.start_seconds)
    shared = min(rival.end_seconds, event.end_seconds) - start
    return shared >= (event.end_seconds - event.start_seconds) / 2
