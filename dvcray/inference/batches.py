"""Runs a loaded model on a batch of videos' features."""

from collections.abc import Mapping, Sequence

import torch

from dvcray.events import Event
from dvcray.features.record import VideoFeatures
from dvcray.inference.windows import caption_videos
from dvcray.models.folder import TrainedModel
from dvcray.models.interface import Example
from dvcray.runtime.hardware import Hardware

Segments = Mapping[str, tuple[Event, ...]]


def predict_batch(
    model: TrainedModel,
    videos: Sequence[VideoFeatures],
    hardware: Hardware,
    segments: Segments | None = None,
) -> list[list[Event]]:
    """Finds and describes each video's events, or describes its `segments` if they are given."""
    with torch.no_grad(), hardware.autocast():
        if segments is None:
            return caption_videos(model, videos)
        return model.captioner.describe([Example(video, segments[video.id]) for video in videos])
