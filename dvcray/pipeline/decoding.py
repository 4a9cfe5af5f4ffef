"""The stages that decode a video's sampled frames and its speech.

Only a task that looks for speech imports torch.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dvcray.features.record import VideoFeatures
from dvcray.features.result import UnusableFile
from dvcray.features.spec import StreamSpec
from dvcray.features.staleness import is_another_video
from dvcray.pipeline.stage import CpuStage, End, Record
from dvcray.runtime.progress import Progress
from dvcray.storage.location import Location
from dvcray.video.audio import SoundWindow
from dvcray.video.decoder import DEADLINE_SECONDS, Decoder
from dvcray.video.sampling import WHOLE, Framing, Part, Pixels, sample_times

if TYPE_CHECKING:
    from dvcray.speech.voice import VoiceDetector

_FRAMES_AT_ONCE = 8
_MIN_PART_BYTES = 16 * 2**20
_MAX_PARTS = 32
_MAX_DIVIDED_FILES = 4096


def raw_video(video_id: str, file: Location, has_masks: bool = False) -> Record:
    """Makes the record of a video that has no streams yet."""
    return Record(video_id, str(file), VideoFeatures(video_id, 0.0, str(file), {}, has_masks))


class DecodingStage(CpuStage):
    """It has a decoder of its own, since another stage may be in the middle of a video."""

    def __init__(self, deadline_seconds: float = DEADLINE_SECONDS) -> None:
        self._deadline_seconds = deadline_seconds

    def paths(self, records: Sequence[Record]) -> Mapping[str, Sequence[Location]]:
        return {"the videos": [Location(record.source) for record in records if record.source]}

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder()

    def _frames_at(
        self, video: VideoFeatures, times_seconds: Sequence[float], framing: Framing
    ) -> Iterator[Pixels]:
        """Decodes the frames at these sorted times, which were chosen from the video's features."""
        file = Location(video.source)
        if not (video.has_pixels and file.is_file()):
            cause = "it is no longer there" if video.has_pixels else "it is no video"
            raise UnusableFile(
                file.uri, f"the model needs frames, and {cause}; give the videos too"
            )
        if is_another_video(video.source_stamp, video.source_checksum, file):
            raise UnusableFile(
                file.uri, "it has changed since its features were made; run `dvcray extract` again"
            )
        for frames in self._decoder.frames(file, list(times_seconds), framing, 1):
            yield frames.pixels[0]


class DecodeFrames(DecodingStage):
    """Cuts a video into its samples: a time with a frame, or with a clip for a video backbone."""

    def __init__(self, stream: StreamSpec, framing: Framing, deadline_seconds: float) -> None:
        super().__init__(deadline_seconds)
        self._stream, self._framing = stream, framing
        self.piece_bytes = math.prod(framing.shape)

    def divided(self, records: Sequence[Record], num_copies: int) -> Sequence[Record]:
        """Divides each file that is more than one decoder's share of the work.

        Every part reads the whole file, so a remote one stays whole.
        """
        if len(records) > _MAX_DIVIDED_FILES:
            return records
        sizes = [_local_bytes(record) for record in records]
        share = max(sum(sizes) / num_copies, _MIN_PART_BYTES)
        parts = []
        for record, size in zip(records, sizes, strict=True):
            total = min(round(size / share), _MAX_PARTS)
            own = [record.holding((record.value, Part(n, total))) for n in range(total)]
            parts += own if total > 1 else [record]
        return parts

    def process(self, record: Record) -> Iterator[Record]:
        video, part = record.value if isinstance(record.value, tuple) else (record.value, WHOLE)
        fps, framing = self._stream.fps or 1.0, self._framing
        runs = self._decoder.frames(
            Location(video.source),
            fps,
            framing,
            max(1, _FRAMES_AT_ONCE // framing.num_frames),
            self._deadline_seconds,
            self._stream.keyframes,
            part,
        )
        if (first := next(runs, None)) is None:
            return
        count = len(sample_times(first.duration_seconds, fps))
        with Progress(f"{record.title}: extracting features", count, "frames") as progress:
            for frames in chain([first], runs):
                samples = zip(frames.times_seconds.tolist(), frames.pixels, strict=True)
                for index, sample in enumerate(samples, frames.first):
                    yield record.holding(sample, index)
                progress.advance(len(frames.pixels))
        yield record.holding(End(count, _lasting(video, first.duration_seconds)))


class DecodeSpeech(DecodingStage):
    """Cuts a video's sound into windows, and gives the log-mel features of those with a voice."""

    def __init__(self, feature_extractor: Any, deadline_seconds: float) -> None:
        super().__init__(deadline_seconds)
        self._feature_extractor = feature_extractor
        self.piece_bytes = 4 * feature_extractor.feature_size * feature_extractor.nb_max_frames

    @cached_property
    def _detector(self) -> VoiceDetector:
        from dvcray.speech.voice import VoiceDetector

        return VoiceDetector()

    def process(self, record: Record) -> Iterator[Record]:
        count = 0
        for item in self._decoder.sound(Location(record.value.source), self._deadline_seconds):
            if not isinstance(item, SoundWindow):
                yield record.holding(End(count, _lasting(record.value, item)))
            elif window := self._detector.voiced_window(item, self._feature_extractor):
                yield record.holding(window, count)
                count += 1


def _lasting(video: VideoFeatures, duration_seconds: float) -> VideoFeatures:
    """A video's first stream decides its duration, and notes which file it was made from."""
    if video.streams:
        return video
    checksum = Location(video.source).sampled_checksum()
    return replace(video, duration_seconds=duration_seconds, source_checksum=checksum)


def _local_bytes(record: Record) -> int:
    if record.is_work and Location(record.source).is_local:
        with suppress(OSError):  # Its decoder says what is wrong.
            return Path(record.source).stat().st_size
    return 0
