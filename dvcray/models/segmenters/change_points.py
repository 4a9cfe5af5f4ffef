"""Finds events without labels, by penalised change-point detection on the features.

A division costs the squared distance of each moment from its event's mean, and a penalty for each
cut. The penalty is a multiple of the variance around the cut, so no threshold depends on the
backbone or the footage: a cut must explain as much as a few seconds of that variance.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
import numpy.typing as npt

from dvcray.events import Event
from dvcray.features.record import Stream, VideoFeatures
from dvcray.models.segmenters.interface import Segmenter

Floats = npt.NDArray[np.float64]

_MAX_ROWS_PER_SECOND = 2
# Below this, features differ only by noise or lighting.
_MIN_VARIANCE = 1e-3
# A cut that only speech calls for must explain the variance of this many sentences.
_SENTENCES_PER_CUT = 1.0


@dataclass(frozen=True)
class _Scale:
    penalty_seconds: float
    min_seconds: float
    max_seconds: float
    """It also is the reach of the variance, and keeps the time linear in the video's length."""


_EVENTS = _Scale(3.0, 2.0, 60.0)
# Chapters are made of whole events, so they begin as exactly as events do.
_SCALES = {
    "fine": [_Scale(1.5, 1.0, 30.0)],
    "normal": [_EVENTS],
    "chapters": [_EVENTS, _Scale(20.0, 30.0, 1200.0)],
}


@dataclass(frozen=True)
class _Pieces:
    edges_seconds: Floats
    """(pieces + 1,)"""
    means: npt.NDArray[np.float32]
    """(pieces, width) the mean of the unit-length features in each."""

    @classmethod
    def of(cls, video: VideoFeatures) -> Self:
        stream = video.first_stream
        if stream.texts is not None or not len(stream):
            edges = np.linspace(0, video.duration_seconds, math.ceil(video.duration_seconds) + 1)
            return cls(edges, np.zeros((len(edges) - 1, 1), np.float32))
        times = stream.times_seconds.astype(np.float64)
        inner = ((times[1:] + times[:-1]) / 2).clip(0, video.duration_seconds)
        rows = cls(np.r_[0.0, inner, video.duration_seconds], stream.unit_rows())
        bins = np.floor(times * _MAX_ROWS_PER_SECOND)
        return rows.joined([0, *np.flatnonzero(np.diff(bins)) + 1, len(times)])

    @property
    def lengths_seconds(self) -> Floats:
        return np.diff(self.edges_seconds).clip(1e-6)

    def joined(self, cuts: list[int]) -> Self:
        lengths = self.lengths_seconds.astype(np.float32)[:, None]
        sums, totals = (
            np.add.reduceat(each, cuts[:-1]) for each in (self.means * lengths, lengths)
        )
        return type(self)(self.edges_seconds[cuts], (sums / totals).astype(np.float32))


class ChangePoints(Segmenter[str]):
    def __init__(self, granularity: str, uses_speech: bool = False) -> None:
        super().__init__(granularity)
        self._uses_speech, self.merges_repeats = uses_speech, granularity != "fine"

    def find_events(self, video: VideoFeatures) -> list[Event]:
        return find_events(video, self.config, self._uses_speech)


def find_events(video: VideoFeatures, granularity: str, uses_speech: bool = False) -> list[Event]:
    """Divides the whole video. An event is as sure as the weaker of its two cuts."""
    if video.is_blank:
        return []
    pieces = _Pieces.of(video)
    frame_width = pieces.means.shape[1]
    if uses_speech and (speech := video.speech) is not None and len(speech) > 1:
        pieces = replace(pieces, means=np.hstack([pieces.means, _topics(pieces, speech)]))
    for scale in _SCALES[granularity]:
        penalties = _penalties(replace(pieces, means=pieces.means[:, :frame_width]), scale)
        cuts = _best_cuts(pieces, penalties, scale)
        pieces = pieces.joined(cuts)
    lengths = pieces.lengths_seconds
    weights = lengths[1:] * lengths[:-1] / (lengths[1:] + lengths[:-1])
    gains = weights * np.square(np.diff(pieces.means, axis=0)).sum(1)
    strengths = np.r_[1.0, gains / (gains + penalties[cuts[1:-1]]), 1.0].tolist()
    spans = pairwise(pieces.edges_seconds.tolist())
    return [
        Event(round(start, 3), round(end, 3), "", min(both))
        for (start, end), both in zip(spans, pairwise(strengths), strict=True)
    ]


def _topics(pieces: _Pieces, speech: Stream) -> npt.NDArray[np.float32]:
    """(pieces, width) the latest sentence's vector, scaled against the frames' usual penalty."""
    vectors, edges = speech.unit_rows(), pieces.edges_seconds
    vectors -= vectors.mean(0)
    sentence_seconds = max(float(np.diff(speech.times_seconds).mean()), 1.0)
    variance = max(float(np.square(vectors).sum(1).mean()), _MIN_VARIANCE)
    usual = float(np.median(_penalties(pieces, _EVENTS)))
    rows = (speech.times_seconds.searchsorted((edges[1:] + edges[:-1]) / 2) - 1).clip(0)
    vectors *= math.sqrt(usual / (_SENTENCES_PER_CUT * sentence_seconds * variance))
    return vectors.take(rows, axis=0)


def _penalties(pieces: _Pieces, scale: _Scale) -> Floats:
    """(pieces,) what a cut ahead of each piece costs."""
    edges, lengths, reach = pieces.edges_seconds, pieces.lengths_seconds, scale.max_seconds
    squares = np.square(pieces.means).sum(1)
    variances = np.empty(len(lengths))
    for index, (first, after) in enumerate(edges.searchsorted(edges[:-1, None] + [-reach, reach])):
        weights = (lengths[first:after] / lengths[first:after].sum()).astype(np.float32)
        mean = weights @ pieces.means[first:after]
        variances[index] = weights @ squares[first:after] - mean @ mean
    # Even in noise, a cut explains about one piece's worth.
    seconds = max(scale.penalty_seconds, 1.5 * float(np.median(lengths)))
    penalties: Floats = seconds * variances.clip(_MIN_VARIANCE)
    return penalties


def _best_cuts(pieces: _Pieces, penalties: Floats, scale: _Scale) -> list[int]:
    """Optimal partitioning, by dynamic programming. Both ends of the video are among the cuts."""
    edges, count = pieces.edges_seconds, len(pieces.means)
    masses = pieces.means * pieces.lengths_seconds.astype(np.float32)[:, None]
    # The cost of a division is a constant less these gains.
    gains, previous = np.zeros(count + 1), np.zeros(count + 1, np.int64)
    earliest = edges.searchsorted(edges - scale.max_seconds)
    for end in range(1, count + 1):
        first = min(earliest[end], end - 1)
        sums = masses[first:end][::-1].cumsum(0)[::-1]
        lengths = (edges[end] - edges[first:end]).clip(1e-6)
        options = gains[first:end] + np.einsum("ij,ij->i", sums, sums) / lengths
        options -= penalties[first:end] * (np.arange(first, end) > 0)
        # Short events are ruled out by a cost, since a short video has no others.
        options -= 1e6 * (lengths < scale.min_seconds - 1e-3)
        previous[end], gains[end] = first + options.argmax(), options.max()
    cuts = [count]
    while cuts[-1]:
        cuts.append(int(previous[cuts[-1]]))
    return cuts[::-1]
