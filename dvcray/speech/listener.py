"""Makes a video's stream of speech from its sound."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from dvcray.features.record import VideoFeatures
from dvcray.features.spec import DEFAULT_TRANSCRIBER, FeatureSpec, StreamSpec
from dvcray.features.stream import Stream
from dvcray.runtime.groups import in_groups
from dvcray.runtime.hardware import Hardware
from dvcray.speech.embedder import SentenceEmbedder
from dvcray.speech.transcriber import WINDOWS_PER_BATCH, Transcriber
from dvcray.storage.location import Location
from dvcray.video.audio import SoundWindow
from dvcray.video.decoder import Decoder


class Listener:
    def __init__(self, stream: StreamSpec, hardware: Hardware) -> None:
        """A stream that came from transcripts is heard by the default Whisper."""
        name, device = stream.transcriber or DEFAULT_TRANSCRIBER, hardware.device
        self._embedder = SentenceEmbedder(str(stream.backbone), stream.revision, str(device))
        self.spec = replace(self._embedder.spec, transcriber=name)
        FeatureSpec((stream,)).require_match(FeatureSpec((self.spec,)), str(stream.backbone))
        self._transcriber = Transcriber(name, hardware)
        self._batch_size = WINDOWS_PER_BATCH[device.type]

    def hear(self, windows: Sequence[SoundWindow]) -> list[Stream]:
        return [*map(self._embedder.stream_of, self._transcriber.transcribe(windows))]

    def speech_of(self, video_id: str, file: Location, decoder: Decoder) -> VideoFeatures:
        """Does the whole of a video in this process. Raises UnusableFile."""
        parts, duration = [], 0.0
        for group in in_groups(decoder.sound(file), self._batch_size):
            parts += self.hear([each for each in group if isinstance(each, SoundWindow)])
            duration = next((each for each in group if isinstance(each, float)), duration)
        return heard_video(video_id, str(file), duration, self.spec, parts)


def heard_video(
    video_id: str, source: str, duration_seconds: float, spec: StreamSpec, parts: Iterable[Stream]
) -> VideoFeatures:
    """Joins the streams of a video's windows, which are in order."""
    parts = [Stream.empty(spec), *parts]
    stream = Stream(
        np.concatenate([part.features for part in parts]),
        np.concatenate([part.times_seconds for part in parts]),
        np.concatenate([part.ends_seconds for part in parts if part.ends_seconds is not None]),
        tuple(text for part in parts for text in part.texts or ()),
    )
    return VideoFeatures(video_id, duration_seconds, source, {spec.name: stream}).through_speech()


def speech_stream(transcriber: str, text_encoder: str, revision: str | None) -> StreamSpec:
    """Loads both networks, to find a bad name before Ray starts and download a good one once."""
    Transcriber(transcriber, Hardware.choose("cpu", "float32"))
    return replace(SentenceEmbedder(text_encoder, revision).spec, transcriber=transcriber)
