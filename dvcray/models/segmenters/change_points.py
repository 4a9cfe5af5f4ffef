"""Finds events without labels, by penalised change-point detection on the features.

A division costs the squared distance of each moment from its event's mean, and a penalty for each
cut. The penalty is a multiple of the variance around the cut, so no threshold depends on the
backbone or the footage: a cut must explain as much as a few seconds of that variance.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, pairwise
from typing import ClassVar, Literal, Self

import numpy as np
import numpy.typing as npt

from dvcray.events import Event, Floats, spans_of, temporal_iou
from dvcray.features.record import Stream, VideoFeatures
from dvcray.models.segmenters.interface import Segmenter, SegmenterConfig

Granularity = Literal["fine", "normal", "chapters"]

_MAX_ROWS_PER_SECOND = 2
# Below this, features differ only by noise or lighting.
_MIN_VARIANCE = 1e-3
# A cut that only speech calls for must explain the variance of this many sentences.
_SENTENCES_PER_CUT = 1.0
# The penalty grows as the square root of a video's duration over the first, up to the second.
_USUAL_SECONDS, _LONG_SECONDS = 45.0, 240.0
_WHOLE_PENALTY = 2.0
# A video has a chapter for each of its first units, and then as many as their square root.
_CHAPTER_UNIT_SECONDS, _FEW_CHAPTERS = 40.0, 3
_LOWERING, _MAX_LOWERINGS = 0.9, 35
_FORCED = -1e3
MAX_PART_SHARE = 0.8
"""A whole that one part nearly fills would only say the same again."""


@dataclass(frozen=True)
class ChangePointsConfig(SegmenterConfig):
    grain: float | None = field(default=None, metadata={"ge": 0.1, "le": 10})
    """Multiplies the penalty, so more gives longer events. Unset, it is fitted to labels, or 1."""
    wholes: bool | None = None
    """Whether events that contain several others are given too. Unset, it is fitted, or true."""
    adaptive: bool = True
    """Whether a longer video gets longer events."""
    merge_paraphrases: bool = True
    """Whether neighbours also merge if they say the same in other words."""

    former_defaults: ClassVar = {
        "grain": 1.0,
        "wholes": False,
        "adaptive": False,
        "merge_paraphrases": False,
    }


@dataclass(frozen=True)
class _Scale:
    penalty_seconds: float
    min_seconds: float
    max_seconds: float
    """It keeps the time linear in the video's length."""
    reach_seconds: float
    """How far on each side of a cut the variance is taken."""


_EVENTS = _Scale(3.0, 2.0, 60.0, 60.0)
_CHAPTERS = _Scale(20.0, 30.0, 1200.0, 1200.0)
# Chapters are made of whole events, so they begin as exactly as events do.
_SCALES = {
    "fine": [_Scale(1.5, 1.0, 30.0, 30.0)],
    "normal": [_EVENTS],
    "chapters": [_EVENTS, _CHAPTERS],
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


class ChangePoints(Segmenter[ChangePointsConfig]):
    config_class = ChangePointsConfig

    def __init__(
        self,
        config: ChangePointsConfig,
        granularity: Granularity = "normal",
        uses_speech: bool = False,
    ) -> None:
        super().__init__(config)
        self._granularity, self._uses_speech = granularity, uses_speech
        self._grain = config.grain or 1.0
        self.merges_repeats = granularity != "fine"
        self.merges_paraphrases = config.merge_paraphrases
        self.has_wholes = granularity == "normal" and config.wholes is not False

    def find_events(
        self, video: VideoFeatures, breaks_seconds: Sequence[float] = ()
    ) -> list[Event]:
        """Divides the whole video into parts, and puts each whole ahead of its own.

        Unless they are chapters, events begin at `breaks_seconds`, whatever the features say.
        """
        if video.is_blank:
            return []
        pieces = _Pieces.of(video)
        frame_width = pieces.means.shape[1]
        if self._uses_speech and (speech := video.speech) is not None and len(speech) > 1:
            pieces = replace(pieces, means=np.hstack([pieces.means, _topics(pieces, speech)]))
        for scale in self._scales(video.duration_seconds):
            penalties = _penalties(replace(pieces, means=pieces.means[:, :frame_width]), scale)
            # A break lies between two rows, and so at the inner edge that is nearest to it.
            middles = (pieces.edges_seconds[1:] + pieces.edges_seconds[:-1]) / 2
            penalties[middles.searchsorted(breaks_seconds).clip(max=len(middles) - 1)] = _FORCED
            if self.config.adaptive and scale.min_seconds == _CHAPTERS.min_seconds:
                penalties = self._low_enough_for_chapters(pieces, penalties, scale)
            pieces, penalties = self._divided(pieces, penalties, scale)
            breaks_seconds = ()
        events = _events(pieces, penalties)
        if self.has_wholes:
            scale = replace(scale, max_seconds=2 * scale.max_seconds)
            wholes = _events(*self._divided(pieces, _WHOLE_PENALTY * penalties, scale))
            nearest = temporal_iou(spans_of(wholes), spans_of(events)).max(1)
            events += compress(wholes, nearest < MAX_PART_SHARE)
        return sorted(events, key=lambda each: (each.start_seconds, -each.end_seconds))

    def _scales(self, duration_seconds: float) -> list[_Scale]:
        *finer, scale = _SCALES[self._granularity]
        factor = self._grain
        longest = scale.max_seconds * max(factor, 1)
        if self.config.adaptive and self._granularity == "normal":
            factor *= math.sqrt(min(duration_seconds, _LONG_SECONDS) / _USUAL_SECONDS)
            longest *= 2
        penalty = factor * scale.penalty_seconds
        return [*finer, replace(scale, penalty_seconds=penalty, max_seconds=longest)]

    def _low_enough_for_chapters(self, pieces: _Pieces, penalties: Floats, scale: _Scale) -> Floats:
        """A video on one subject has no change that is large, and still needs a few chapters."""
        units = pieces.edges_seconds[-1] / _CHAPTER_UNIT_SECONDS / self._grain
        least = int(max(min(units, _FEW_CHAPTERS), math.sqrt(units)))
        for _ in range(_MAX_LOWERINGS):
            if len(self._divided(pieces, penalties, scale)[0].means) >= min(least, len(penalties)):
                break
            penalties = _LOWERING * penalties
        return penalties

    def _divided(self, pieces: _Pieces, penalties: Floats, scale: _Scale) -> tuple[_Pieces, Floats]:
        """Joins the pieces between the best cuts. Also gives the penalties of those cuts."""
        cuts = np.array(_best_cuts(pieces, penalties, scale))
        if self.config.adaptive:
            # The limit of length must not divide a picture that stays the same.
            changes = _gains(pieces.joined(cuts.tolist())) > _MIN_VARIANCE
            cuts = cuts[np.r_[True, changes | (penalties[cuts[1:-1]] < 0), True]]
        return pieces.joined(cuts.tolist()), penalties[cuts[:-1]]


def _gains(pieces: _Pieces) -> Floats:
    """(pieces - 1,) the squared distance that each cut explains."""
    lengths = pieces.lengths_seconds
    weights = lengths[1:] * lengths[:-1] / (lengths[1:] + lengths[:-1])
    gains: Floats = weights * np.square(np.diff(pieces.means, axis=0)).sum(1)
    return gains


def _events(pieces: _Pieces, penalties: Floats) -> list[Event]:
    """An event is as sure as the weaker of its two cuts."""
    gains, costs = _gains(pieces), penalties[1:]
    strengths = np.r_[1.0, np.where(costs < 0, 1, gains / (gains + costs)), 1.0].tolist()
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
    edges, lengths, reach = pieces.edges_seconds, pieces.lengths_seconds, scale.reach_seconds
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
