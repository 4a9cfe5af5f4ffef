"""A trained captioner, such as PDVC, as the segmenter of another model."""

from dvcray.events import Event
from dvcray.features.record import VideoFeatures
from dvcray.models.folder import TrainedModel
from dvcray.models.segmenters.interface import Segmenter
from dvcray.models.windows import caption_videos


class TrainedSegmenter(Segmenter[TrainedModel]):
    """It stays on the CPU in float32, so that all processes find the same spans."""

    def find_events(self, video: VideoFeatures) -> list[Event]:
        [events] = caption_videos(self.config, [video])
        return [Event(e.start_seconds, e.end_seconds, "", e.confidence) for e in events]
