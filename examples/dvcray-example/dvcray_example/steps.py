"""A segmenter that cuts at even steps."""

import math
from dataclasses import dataclass, field

import dvcray


@dataclass(frozen=True)
class StepsConfig(dvcray.SegmenterConfig):
    kind: str = "steps"
    seconds: float = field(default=10.0, metadata={"gt": 0})


class StepsSegmenter(dvcray.Segmenter[StepsConfig]):
    config_class = StepsConfig

    def find_events(self, video: dvcray.VideoFeatures) -> list[dvcray.Event]:
        step, end = self.config.seconds, video.duration_seconds
        starts = (number * step for number in range(math.ceil(end / step)))
        return [dvcray.Event(start, min(start + step, end), "") for start in starts]
