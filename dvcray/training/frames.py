"""Which frames a run needs encoded, and the two halves of encoding them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dvcray.features.frame_cache import FrameCache, file_names
from dvcray.features.record import VideoFeatures
from dvcray.models.frames import FrameCaptioner, frames_at
from dvcray.models.interface import Example
from dvcray.storage.location import Location
from dvcray.training.inputs import RunInputs
from dvcray.training.splits import video_files
from dvcray.video.sampling import Pixels


@dataclass(frozen=True)
class MissingFrames:
    model: FrameCaptioner
    cache: FrameCache
    names: Mapping[str, Mapping[float, str]]
    """For each video, the cache's name for each time that it lacks."""
    files: Mapping[str, Location]

    @classmethod
    def of(cls, inputs: RunInputs) -> Self | None:
        if (cache := inputs.frame_cache) is None:
            return None
        model = inputs.config.spec.build(inputs.for_model)
        assert isinstance(model, FrameCaptioner)
        events = {**(inputs.splits.train if inputs.epochs else {}), **inputs.found_events}
        known, names = cache.names(), {}
        for video in inputs.splits.table.read(events):
            times = model.frame_times(Example(video, events[video.id]))
            wanted = file_names(video, sorted(time for own in times for time in own))
            if missing := {time: name for time, name in wanted.items() if name not in known}:
                names[video.id] = missing
        return cls(model, cache, names, video_files(inputs.config.data)) if names else None

    def __len__(self) -> int:
        return sum(map(len, self.names.values()))

    def decode(self, video: VideoFeatures) -> Iterator[tuple[str, Pixels]]:
        names = self.names[video.id]
        video = replace(video, source=str(self.files.get(video.id, video.source)))
        return zip(names.values(), frames_at(video, list(names), self.model.framing), strict=True)

    def encode(self, frames: Sequence[tuple[str, Pixels]]) -> None:
        names, pixels = zip(*frames, strict=True)
        for name, encoding in zip(names, self.model.encode(np.stack(pixels)), strict=True):
            self.cache.add(name, encoding)
