"""Captions a video far longer than a model's training videos, in overlapping windows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from dvcray.events import Event
from dvcray.features.record import Stream, VideoFeatures
from dvcray.models.card import WindowSizes
from dvcray.models.folder import TrainedModel
from dvcray.models.interface import Captioner, Example
from dvcray.runtime.groups import in_groups

_WINDOWS_AT_ONCE = 16

Window = tuple[float, float]
"""A window's start and end, in seconds."""


@torch.no_grad()
def caption_videos(
    model: TrainedModel,
    videos: Sequence[VideoFeatures],
    spans: Mapping[str, Sequence[Event]] | None = None,
) -> list[list[Event]]:
    """Captions each video, in overlapping windows if it is far longer than the training videos.

    With `spans`, it gives those a sentence instead, and takes each video whole.
    """
    captioner, sizes = model.network, model.card.windows
    assert isinstance(captioner, Captioner)
    if spans is not None:
        return captioner.describe([Example(video, tuple(spans[video.id])) for video in videos])
    videos = [video.as_in(model.card.features) for video in videos]
    long = [_caption_in_windows(captioner, sizes, video) for video in videos]
    usual = [video for video, events in zip(videos, long, strict=True) if events is None]
    found = iter(captioner.caption(usual) if usual else ())
    return [next(found) if events is None else events for events in long]


def _caption_in_windows(
    captioner: Captioner, sizes: WindowSizes | None, video: VideoFeatures
) -> list[Event] | None:
    if video.is_blank:
        return []
    if not (windows := sizes and windows_over(video, sizes)):
        return None
    groups = in_groups((crop(video, window) for window in windows), _WINDOWS_AT_ONCE)
    return merge(windows, [each for group in groups for each in captioner.caption(group)])


def windows_over(video: VideoFeatures, sizes: WindowSizes) -> list[Window]:
    """Puts the windows' edges where the picture changes most, which seldom is within an event."""
    if video.duration_seconds <= sizes.above_seconds:
        return []
    stream, length = video.first_stream, sizes.length_seconds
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
        if stream.is_even(video.duration_seconds, video.has_masks):
            first, after = min(first, len(times) - 1), max(after, first + 1)
        elif first and stream.spans()[1][first - 1] > start:
            first -= 1
        streams[name] = stream.part(slice(first, after), start)
    return replace(video, duration_seconds=end - start, streams=streams)


class _Detection(NamedTuple):
    event: Event
    window: int
    depth_seconds: float
    """The distance from the event's centre to the nearest cut of its window."""


def merge(windows: Sequence[Window], found: Sequence[Sequence[Event]]) -> list[Event]:
    """An event near a window's edge may be a fragment, so those that lie deeper come first.

    One is dropped if an event that was kept from another window covers most of it.
    """
    detections = []
    for number, ((start, end), events) in enumerate(zip(windows, found, strict=True)):
        low = start if number else -math.inf
        high = end if number < len(windows) - 1 else math.inf
        for event in events:
            first, last = start + event.start_seconds, start + event.end_seconds
            depth = min((first + last) / 2 - low, high - (first + last) / 2)
            shifted = replace(event, start_seconds=first, end_seconds=last)
            detections.append(_Detection(shifted, number, depth))

    starts, ends = np.array(windows).T
    kept: list[list[Event]] = [[] for _ in windows]
    for event, own, _ in sorted(detections, key=lambda each: -each.depth_seconds):
        near = range(ends.searchsorted(event.start_seconds), starts.searchsorted(event.end_seconds))
        if not any(_covers(other, event) for n in near if n != own for other in kept[n]):
            kept[own].append(event)
    return sorted((e for events in kept for e in events), key=lambda event: event.start_seconds)


def _covers(other: Event, event: Event) -> bool:
    start = max(other.start_seconds, event.start_seconds)
    shared = min(other.end_seconds, event.end_seconds) - start
    return shared >= (event.end_seconds - event.start_seconds) / 2
