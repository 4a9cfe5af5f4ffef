"""Which moments of a video become frames, and which pixels of each."""

import math
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from dvcray.features.record import Stream, VideoFeatures
from dvcray.features.result import UnusableFile

Pixels = npt.NDArray[np.uint8]


@dataclass(frozen=True)
class Framing:
    """How a picture of any shape becomes a backbone's input."""

    width: int
    height: int
    keeps_aspect: bool = False
    """Whether the centre is cut out. Otherwise the picture is squashed."""
    crop_fraction: float = 1.0
    """How much of the width and height then stays."""
    resample: int = 2
    """Pillow's number for the filter."""
    num_frames: int = 1
    """The frames of each sample. More than one make a clip, which spans the sample's step."""

    @property
    def shape(self) -> tuple[int, ...]:
        """That of one sample's pixels."""
        frame = self.height, self.width, 3
        return frame if self.num_frames == 1 else (self.num_frames, *frame)

    def __str__(self) -> str:
        verb = "cropped" if self.keeps_aspect else "squashed"
        margin = f", central {self.crop_fraction:.1%}" if self.crop_fraction < 1 else ""
        clips = f", in clips of {self.num_frames} frames" * (self.num_frames > 1)
        return f"{verb} to {self.width}x{self.height}{margin}{clips}"

    def kept_fractions(self, aspect: float) -> tuple[float, float]:
        """Gives the kept fractions of a picture's width and height, whose ratio is `aspect`."""
        excess = aspect * self.height / self.width if self.keeps_aspect else 1.0
        return self.crop_fraction / max(excess, 1), self.crop_fraction * min(excess, 1)


def sample_times(duration_seconds: float, fps: float) -> npt.NDArray[np.float64]:
    """The middle of each step of 1/fps seconds, or of the video if it has no such moment."""
    count = math.ceil(duration_seconds * fps - 0.5 - 1e-6)
    return (np.arange(count) + 0.5) / fps if count > 0 else np.array([duration_seconds / 2])


def clip_times(duration_seconds: float, fps: float, num_frames: int) -> npt.NDArray[np.float64]:
    """(samples x num_frames,) spread evenly over each sample's step, as far as the video goes."""
    middles = sample_times(duration_seconds, fps)
    if num_frames == 1:
        return middles
    starts, ends = (middles - 0.5 / fps).clip(0), (middles + 0.5 / fps).clip(max=duration_seconds)
    shares = (np.arange(num_frames) + 0.5) / num_frames
    return np.ravel(starts[:, None] + shares * (ends - starts)[:, None])


def sampled_video(
    video_id: str,
    source: str,
    duration_seconds: float,
    fps: float,
    stream_name: str,
    features: npt.NDArray[np.float16],
) -> VideoFeatures:
    """The record of a video whose `features` have a row for each sample time."""
    if not np.isfinite(features).all():
        raise UnusableFile(source, "the backbone's features for it do not fit half precision")
    stream = Stream(features, sample_times(duration_seconds, fps).astype(np.float32))
    return VideoFeatures(video_id, duration_seconds, source, {stream_name: stream})
