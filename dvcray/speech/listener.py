"""Turns windows of sound into rows of a speech stream: sentences, with a vector for each."""

from collections.abc import Sequence
from dataclasses import replace

from dvcray.features.spec import StreamSpec
from dvcray.features.stream import Stream
from dvcray.runtime.hardware import Hardware
from dvcray.speech.embedder import SentenceEmbedder
from dvcray.speech.transcriber import Transcriber
from dvcray.video.audio import SoundWindow


class Listener:
    def __init__(self, stream: StreamSpec, hardware: Hardware) -> None:
        """Loads the stream's Whisper model and its text encoder."""
        self._transcriber = Transcriber(str(stream.transcriber), hardware)
        self._embedder = SentenceEmbedder(
            str(stream.backbone), stream.revision, str(hardware.device)
        )
        self.spec = replace(self._embedder.spec, transcriber=stream.transcriber)

    def transcribe(self, windows: Sequence[SoundWindow]) -> list[Stream]:
        return [*map(self._embedder.stream_of, self._transcriber.transcribe(windows))]
