"""One video's features in memory: its streams of vectors with their times, and any sentences."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import numpy.typing as npt

from dvcray.events import AUDIO_SUFFIXES, Floats
from dvcray.features.spec import FeatureSpec, StreamSpec

Rows = slice | npt.NDArray[np.int64]

# A subtitle often stays until the next one, so a sentence ends at the latest as if said slowly.
_SLOW_LETTERS_PER_SECOND = 9.0
_USUAL_LETTERS_PER_SECOND = 15.0
_LEAST_SECONDS = 0.1
_SPEECH_SLACK_SECONDS = 1.0


@dataclass(frozen=True)
class Stream:
    features: npt.NDArray[np.float16]
    """(rows, width), at the stream's native rate."""
    times_seconds: npt.NDArray[np.float32]
    """(rows,) in order. A sentence's time is its start."""
    ends_seconds: npt.NDArray[np.float32] | None = None
    texts: tuple[str, ...] | None = None
    """Only speech has these two. Its rows are sentences."""

    @classmethod
    def empty(cls, spec: StreamSpec) -> Self:
        features, times = np.empty((0, spec.width), np.float16), np.empty(0, np.float32)
        return cls(features, times, times, ()) if spec.is_speech else cls(features, times)

    def __len__(self) -> int:
        return len(self.features)

    def unit_rows(self, rows: Rows = slice(None)) -> npt.NDArray[np.float32]:
        """Gives these rows L2-normalised, so that their dot products are cosines."""
        return l2_normalised(self.features[rows].astype(np.float32))

    def part(self, rows: slice, origin_seconds: float = 0.0) -> Self:
        """Gives these rows, on a clock that starts at `origin_seconds`."""
        origin = np.float32(origin_seconds)
        return type(self)(
            self.features[rows],
            self.times_seconds[rows] - origin,
            None if self.ends_seconds is None else self.ends_seconds[rows] - origin,
            None if self.texts is None else self.texts[rows],
        )

    def held_until(self, end_seconds: float) -> Self:
        """Repeats the last row at the stream's own rate, as a player holds the last frame."""
        if self.texts is not None or not len(self):
            return self
        times = self.times_seconds
        step = max(float(np.diff(times).mean()) if len(self) > 1 else 1.0, _LEAST_SECONDS)
        later = np.arange(times[-1] + step, end_seconds, step, dtype=np.float32)
        features = np.pad(self.features, ((0, len(later)), (0, 0)), "edge")
        return type(self)(features, np.concatenate([times, later]))

    def is_even(self, duration_seconds: float, has_mask: bool = False) -> bool:
        """Whether the rows come at a steady rate, from about the video's start to about its end.

        A model with no mask would take zeros for features, so its rows are stretched further.
        """
        if self.texts is not None or len(self) < 2:
            return self.texts is None and len(self) == 1
        times, gaps = self.times_seconds, np.diff(self.times_seconds)
        step = float(gaps.mean())
        drift = np.abs(times - times[0] - step * np.arange(len(times))).max()
        margin = max(times[0], duration_seconds - times[-1])
        is_steady = drift <= max(step / 2, 0.002 * duration_seconds)
        return bool(
            is_steady and margin <= max(2 * step, duration_seconds / (10 if has_mask else 3))
        )

    def spans(self) -> tuple[Floats, Floats]:
        """(rows,) starts and ends of the times that the rows stand for."""
        times = self.times_seconds.astype(np.float64)
        if self.ends_seconds is not None:
            longest = 1 + self._num_letters() / _SLOW_LETTERS_PER_SECOND
            return times, times + np.clip(self.ends_seconds - times, _LEAST_SECONDS, longest)
        gaps = np.diff(times)
        reach = max(float(np.median(gaps)) if len(gaps) else 1.0, _LEAST_SECONDS)
        # A row reaches halfway to its neighbour, but not far into a gap.
        halves = np.r_[reach, np.where(gaps > 2 * reach, reach, gaps), reach] / 2
        return times - halves[: len(times)], times + halves[1 : len(times) + 1]

    def means_between(
        self, edges_seconds: Floats
    ) -> tuple[npt.NDArray[np.float16], npt.NDArray[np.bool_]]:
        """(cells, width) means over time, and (cells,) whether any row reaches into each cell."""
        means = np.zeros((len(edges_seconds) - 1, self.features.shape[1]), np.float16)
        mask = np.zeros(len(means), bool)
        starts, ends = self.spans()
        firsts = np.maximum.accumulate(ends).searchsorted(edges_seconds[:-1], side="right")
        afters = starts.searchsorted(edges_seconds[1:])
        for cell in np.flatnonzero(firsts < afters):
            rows, (low, high) = slice(firsts[cell], afters[cell]), edges_seconds[cell : cell + 2]
            shared = (ends[rows].clip(max=high) - starts[rows].clip(min=low)).clip(0)
            if (total := shared.sum()) > 1e-6:
                means[cell], mask[cell] = (shared / total) @ self.features[rows], True
        return means, mask

    def rhythm_between(self, edges_seconds: Floats) -> npt.NDArray[np.float16]:
        """(cells, 2): whether a sentence starts in each cell, and the pace of speech."""
        starts, ends = self.spans()
        begun = np.histogram(starts, edges_seconds)[0].clip(max=1)
        shares = ((edges_seconds[:, None] - starts) / (ends - starts)).clip(0, 1)
        letters = np.diff(shares @ self._num_letters())
        pace = letters / np.diff(edges_seconds).clip(1e-6) / _USUAL_LETTERS_PER_SECOND
        return np.stack([begun, pace.clip(max=3)], axis=1).astype(np.float16)

    def _num_letters(self) -> Floats:
        """In bytes, so that a script with a sign for each syllable counts about as it sounds."""
        return np.array([len(text.encode()) for text in self.texts or ()], np.float64)


@dataclass(frozen=True)
class VideoFeatures:
    id: str
    duration_seconds: float
    source: str
    streams: Mapping[str, Stream]
    """The streams by name, in the order of the table's spec. One that it lacks has no rows."""
    has_masks: bool = False
    """Whether a model's input ends with `FeatureSpec.num_signals` more columns."""
    source_stamp: str = ""
    """The state of the source when a table's features were made from it."""
    source_checksum: str = ""
    """Its `sampled_checksum` at that time, if known."""

    @property
    def is_imported(self) -> bool:
        return self.source.lower().endswith((".npy", ".npz", ".h5", ".hdf5"))

    @property
    def is_transcript(self) -> bool:
        # Models import this module, and must load with only torch, numpy and scipy.
        from dvcray.annotations import subtitles

        return self.source.lower().endswith((*subtitles.SUFFIXES, ".json"))

    @property
    def media_file(self) -> str:
        """The source, if it is a video or a sound file."""
        return "" if self.is_imported or self.is_transcript else self.source

    @property
    def has_pixels(self) -> bool:
        return bool(self.media_file) and not self.source.lower().endswith(AUDIO_SUFFIXES)

    @property
    def is_blank(self) -> bool:
        """Whether no stream has a row, as for a silent video and a model of speech alone."""
        return not any(map(len, self.streams.values()))

    @property
    def first_stream(self) -> Stream:
        return next(iter(self.streams.values()))

    @property
    def speech(self) -> Stream | None:
        return next((each for each in self.streams.values() if each.texts is not None), None)

    def as_in(self, spec: FeatureSpec) -> Self:
        """Keeps to the streams that a model of this spec reads."""
        streams = {name: self.streams[name] for name in spec.names}
        return replace(self, streams=streams, has_masks=spec.has_masks).as_long_as_in(spec)

    def as_long_as_in(self, spec: FeatureSpec) -> Self:
        """Only transcribed speech lengthens a video. An imported one may be of another cut."""
        return self.through_speech() if spec.speech and spec.speech.transcriber else self

    def through_speech(self) -> Self:
        """Lengthens a video in which speech goes on after the last frame."""
        ends = None if self.speech is None else self.speech.ends_seconds
        end = 0.0 if ends is None else float(ends.max(initial=0))
        if end <= self.duration_seconds + _SPEECH_SLACK_SECONDS:
            return self
        streams = {name: each.held_until(end) for name, each in self.streams.items()}
        return replace(self, duration_seconds=end, streams=streams)

    def without(self, stream: str) -> Self:
        return replace(self, streams={**self.streams, stream: self.streams[stream].part(slice(0))})

    def resampled(self, num_frames: int) -> npt.NDArray[np.float16]:
        """(num_frames, the spec's width) at even steps through the video."""
        edges = np.linspace(0, self.duration_seconds, num_frames + 1)
        return self.aligned(edges, lambda each: each.features[nearest_rows(len(each), num_frames)])

    def aligned(
        self, edges_seconds: Floats, of_even: Callable[[Stream], npt.NDArray[np.float16]]
    ) -> npt.NDArray[np.float16]:
        """(cells, the spec's width): the streams side by side, then any masks and speech signals.

        `of_even` resamples a stream whose rows span the video evenly. Any other is averaged by its
        times, and is zero where it has nothing.
        """
        parts, masks = [], []
        for stream in self.streams.values():
            if stream.is_even(self.duration_seconds, self.has_masks):
                features, mask = of_even(stream), np.ones(len(edges_seconds) - 1, bool)
            else:
                features, mask = stream.means_between(edges_seconds)
            parts.append(features)
            masks.append(mask)
        if self.has_masks:
            parts.append(np.stack(masks, axis=1).astype(np.float16))
            if (speech := self.speech) is not None:
                parts.append(speech.rhythm_between(edges_seconds))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def nearest_rows(num_rows: int, num_frames: int) -> npt.NDArray[np.int64]:
    """PDVC's resampling: frame i takes row ceil(i (n - 1) / (T - 1) - 1/2), so ties go down."""
    gaps = max(num_frames - 1, 1)
    # In integers, since rounding error would decide the ties.
    return -((gaps - 2 * np.arange(num_frames, dtype=np.int64) * (num_rows - 1)) // (2 * gaps))


def l2_normalised(vectors: npt.NDArray[np.float32]) -> npt.NDArray[np.float32]:
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    normalised: npt.NDArray[np.float32] = vectors / norms.clip(1e-12)
    return normalised
