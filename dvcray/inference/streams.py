"""Makes every stream that a model reads from a raw video, in this process and without Ray."""

from dataclasses import replace
from pathlib import Path

from dvcray.features.record import VideoFeatures
from dvcray.features.spec import FeatureSpec
from dvcray.runtime.hardware import Hardware
from dvcray.storage.location import Location
from dvcray.video.decoder import Decoder
from dvcray.video.featurizer import Featurizer, image_stream


class StreamMaker:
    def __init__(self, spec: FeatureSpec, hardware: Hardware, bundled: Path | None = None) -> None:
        visual = [spec.only([each.name]) for each in spec.streams if not each.is_speech]
        for each in visual:
            image_stream(each)
        self._spec, self._listener = spec, None
        self._featurizers = [Featurizer(each, hardware, bundled) for each in visual]
        if spec.speech:
            from dvcray.speech.listener import Listener

            self._decoder = Decoder()
            self._listener = Listener(spec.speech, hardware)

    def features_of(self, video_id: str, file: Location) -> VideoFeatures:
        """Raises UnusableFile, with the reason, for a file that cannot be decoded."""
        parts = [each.features_of(video_id, file) for each in self._featurizers]
        if self._listener:
            parts.append(self._listener.speech_of(video_id, file, self._decoder))
        streams = {name: stream for part in parts for name, stream in part.streams.items()}
        return replace(parts[0], streams=streams, has_masks=self._spec.has_masks).through_speech()
