"""Tells whether a video is like those that a model trained on, by nearest neighbours."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import numpy.typing as npt
import safetensors.numpy

from dvcray.errors import InputError
from dvcray.features.record import VideoFeatures, nearest_rows
from dvcray.storage.checksums import is_intact, with_checksum
from dvcray.storage.location import Location

FILE = "domain.safetensors"
MAX_VIDEOS = 256
_MIN_VIDEOS = 8
_NUM_REFERENCES = 512
_FRAMES_PER_VIDEO = 32
_MARGIN = 1.25


@dataclass(frozen=True)
class TrainingDomain:
    references: npt.NDArray[np.float16]
    """(frames, width) of the first stream, at length 1, from half of the training videos."""
    limit: float
    """A margin beyond the distance of nearly all videos in the other half."""

    @classmethod
    def fit(cls, videos: Iterable[VideoFeatures]) -> Self | None:
        """Gives None for so few videos that nothing can be said."""
        frames = [_frames_of(video) for video in videos if len(video.first_stream)]
        if len(frames) < _MIN_VIDEOS:
            return None
        pool = np.concatenate(frames[::2])
        references = pool[np.unique(nearest_rows(len(pool), _NUM_REFERENCES))].astype(np.float16)
        distances = [_distance(each, references) for each in frames[1::2]]
        return cls(references, max(_MARGIN * float(np.percentile(distances, 99)), 0.01))

    def __or__(self, other: Self) -> Self:
        """Joins a continued model's domain with its parent's."""
        references = np.concatenate([self.references, other.references])
        kept = np.unique(nearest_rows(len(references), 4 * _NUM_REFERENCES))
        return type(self)(references[kept], max(self.limit, other.limit))

    def excludes(self, video: VideoFeatures) -> bool:
        has_rows = len(video.first_stream) > 0
        return has_rows and _distance(_frames_of(video), self.references) > self.limit

    @classmethod
    def read(cls, folder: Location) -> Self | None:
        if not (file := folder / FILE).is_file():
            return None
        try:
            if is_intact(content := file.read_bytes()):
                arrays = safetensors.numpy.load(content)
                return cls(arrays["references"], float(arrays["limit"][0]))
        except (safetensors.SafetensorError, KeyError):
            pass
        raise InputError(f"{file}: it is damaged; copy or download the model again")

    def write(self, folder: Location) -> None:
        arrays = {"references": self.references, "limit": np.array([self.limit])}
        (folder / FILE).write_bytes(with_checksum(safetensors.numpy.save(arrays)))


def _frames_of(video: VideoFeatures) -> npt.NDArray[np.float32]:
    stream = video.first_stream
    return stream.unit_rows(np.unique(nearest_rows(len(stream.features), _FRAMES_PER_VIDEO)))


def _distance(frames: npt.NDArray[np.float32], references: npt.NDArray[np.float16]) -> float:
    """The median cosine distance from a frame to its nearest reference."""
    return float(np.median(1 - (frames @ references.T.astype(np.float32)).max(1)))
