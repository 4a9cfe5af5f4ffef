"""Trains on windows of the videos, if their events are too short for a model's steps of time."""

import copy
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dvcray.events import Event, Floats
from dvcray.models.card import WindowSizes
from dvcray.models.interface import Example
from dvcray.models.windows import Window, clipped, crop
from dvcray.runtime.groups import in_groups
from dvcray.training.batches import ReadVideos
from dvcray.training.splits import Splits

MIN_STEPS = 2
"""Events are too short for a model if the median one spans fewer of its steps than this."""
_MIN_ROWS = 8
_EMPTY_PER_EVENTFUL = 1
# A fragment of an event is a target if it is half of the event, or this share of the window.
_FRAGMENT_SHARE = 1 / 8
_POOL_BYTES = 256 * 2**20
_RUNS_PER_POOL = 32


def median_steps(splits: Splits, max_steps: int) -> float:
    """Counts the steps that the median training event spans, if its video is taken whole."""
    shares = [
        (event.end_seconds - event.start_seconds) / splits.table.durations[key]
        for key, events in splits.train.items()
        for event in events
    ]
    return max_steps * float(np.median(shares))


def fitting_windows(splits: Splits, max_steps: int) -> WindowSizes | None:
    """Chooses windows that suit the training events, if whole videos do not."""
    if median_steps(splits, max_steps) >= MIN_STEPS:
        return None
    events = (event for events in splits.train.values() for event in events)
    median, long = np.percentile([e.end_seconds - e.start_seconds for e in events], [50, 90])
    # Windows overlap by half, so an event of up to half their length is whole in one of them.
    seconds = float(min(max(8 * median, 2 * long), max_steps * median / (1.5 * MIN_STEPS)))
    if row := _row_seconds(splits):
        # With whole rows to a step, or whole steps to a row, resampling moves no event's edge.
        rows = max(seconds / row, _MIN_ROWS) / max_steps
        seconds = row * max_steps * (round(rows) if rows >= 1 else 1 / math.floor(1 / rows))
    sizes = windows_of(seconds, splits)
    longest = max(splits.table.durations[key] for key in splits.train)
    return sizes if sizes.length_seconds < longest else None


def windows_of(seconds: float, splits: Splits) -> WindowSizes:
    """Rounds their length and their stride to whole rows of features."""
    row = _row_seconds(splits) or seconds / 2
    rows = max(round(seconds / row), 2)
    return WindowSizes(rows * row, rows * row, rows // 2 * row)


def _row_seconds(splits: Splits) -> float | None:
    """The time between rows in the first stream. Sentences of speech have no steady rate."""
    table, stream = splits.table, splits.table.spec.streams[0]
    if stream.is_speech or stream.fps:
        return 1 / stream.fps if stream.fps else None
    [video] = table.read([max(splits.train, key=table.durations.__getitem__)])
    rows = video.first_stream
    return video.duration_seconds / len(rows) if rows.is_even(video.duration_seconds) else None


class Piece(NamedTuple):
    """A window of a training video, with the events in it on its own clock."""

    video_id: str
    window: Window
    events: tuple[Event, ...]


Pieces = Mapping[str, Piece]
"""By a name that tells the video and the place."""


@dataclass(frozen=True)
class TrainingWindows:
    """Draws each epoch's windows. They depend on the labels and the seeds alone."""

    sizes: WindowSizes
    splits: Splits

    @cached_property
    def num_per_epoch(self) -> int:
        eventful, empty = self._cut(np.random.default_rng(0))
        return len(eventful) + min(len(empty), _EMPTY_PER_EVENTFUL * len(eventful))

    def draw(self, seeds: Sequence[int]) -> Pieces:
        """Takes every window with an event, and a sample of the others, video by video."""
        random = np.random.default_rng(seeds)
        eventful, empty = self._cut(random)
        sample = random.permutation(len(empty))[: max(self.num_per_epoch - len(eventful), 0)]
        pieces = sorted([*eventful, *(empty[index] for index in sample)], key=lambda p: p[:2])
        return {
            f"{piece.video_id} from {piece.window[0]:g} s (window {number})": piece
            for number, piece in enumerate(pieces, 1)
        }

    def shuffled(self, pieces: Pieces, seeds: Sequence[int]) -> list[str]:
        """Shuffles runs of neighbours, and then within pools, so a pool reads only a few videos."""
        random = np.random.default_rng([*seeds, 1])
        runs = list(in_groups(pieces, max(self._pool_size // _RUNS_PER_POOL, 1)))
        names = (name for index in random.permutation(len(runs)) for name in runs[index])
        pools = in_groups(names, self._pool_size)
        return [pool[index] for pool in pools for index in random.permutation(len(pool))]

    def examples(self, read: ReadVideos, pieces: Pieces, names: Sequence[str]) -> Iterator[Example]:
        """Holds one pool of windows at a time, for which it reads each video once."""
        for pool in in_groups(names, self._pool_size):
            by_video, examples = defaultdict(list), {}
            for name in pool:
                by_video[pieces[name].video_id].append(name)
            for video in read(list(by_video)):
                for name in by_video[video.id]:
                    # A view would keep the whole video in memory.
                    part = copy.deepcopy(crop(video, pieces[name].window))
                    examples[name] = Example(replace(part, id=name), pieces[name].events)
            yield from (examples[name] for name in pool)

    @cached_property
    def _pool_size(self) -> int:
        table, ids = self.splits.table, self.splits.train
        bytes_per_second = table.num_bytes(ids) / sum(table.durations[key] for key in ids)
        return max(int(_POOL_BYTES / (bytes_per_second * self.sizes.length_seconds)), 1)

    @cached_property
    def _grid_seconds(self) -> float:
        return _row_seconds(self.splits) or self.sizes.length_seconds / 100

    def _cut(self, random: np.random.Generator) -> tuple[list[Piece], list[Piece]]:
        """Cuts every video end to end, into windows with events and windows without."""
        eventful: list[Piece] = []
        empty: list[Piece] = []
        for key, events in self.splits.train.items():
            duration = self.splits.table.durations[key]
            starts = self._starts(duration, random)
            ends = (starts + self.sizes.length_seconds).clip(max=duration)
            windows = list(zip(starts.tolist(), ends.tolist(), strict=True))
            inside: list[list[Event]] = [[] for _ in windows]
            for event in events:
                first = ends.searchsorted(event.start_seconds, "right")
                for number in range(first, starts.searchsorted(event.end_seconds)):
                    if self._is_target(part := clipped(event, windows[number]), event):
                        inside[number].append(part)
            for window, own in zip(windows, inside, strict=True):
                (eventful if own else empty).append(Piece(key, window, tuple(own)))
        return eventful, empty

    def _starts(self, duration_seconds: float, random: np.random.Generator) -> Floats:
        """The cuts move by a random number of rows. The first and last windows stay inside."""
        length, grid = self.sizes.length_seconds, self._grid_seconds
        if duration_seconds <= length:
            return np.zeros(1)
        shift = grid * random.integers(max(round(length / grid), 1))
        starts = length * np.arange(math.ceil(duration_seconds / length) + 1) - shift
        return starts.clip(0, duration_seconds - length)

    def _is_target(self, part: Event, event: Event) -> bool:
        half = (event.end_seconds - event.start_seconds) / 2
        least = min(half, _FRAGMENT_SHARE * self.sizes.length_seconds)
        return part.end_seconds - part.start_seconds >= least
