"""One video's features: a row of the table, in memory."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import numpy.typing as npt

from dvcray.annotations import subtitles
from dvcray.events import AUDIO_SUFFIXES
from dvcray.features.spec import FeatureSpec
from dvcray.features.stream import Floats, Stream

__all__ = ["Stream", "VideoFeatures", "nearest_rows"]

_SPEECH_SLACK_SECONDS = 1.0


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

    @property
    def is_imported(self) -> bool:
        return self.source.lower().endswith((".npy", ".npz", ".h5", ".hdf5"))

    @property
    def is_transcript(self) -> bool:
        return self.source.lower().endswith((*subtitles.SUFFIXES, ".json"))

    @property
    def media_file(self) -> str:
        """The source, if it is a video or a sound file."""
        return "" if self.is_imported or self.is_transcript else self.source

    @property
    def has_pixels(self) -> bool:
        is_sound = self.source.lower().endswith(AUDIO_SUFFIXES)
        return bool(self.source) and not (self.is_imported or self.is_transcript or is_sound)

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
