"""Gives raw video one stream of visual features, in this process and without Ray."""

from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from dvcray.errors import InputError
from dvcray.features.record import VideoFeatures
from dvcray.features.spec import FeatureSpec, StreamSpec
from dvcray.runtime.hardware import Hardware
from dvcray.runtime.progress import Progress
from dvcray.storage.location import Location
from dvcray.video.backbone import Backbone, samples_per_batch
from dvcray.video.decoder import Decoder
from dvcray.video.sampling import Framing, sample_times, sampled_video

_FPS_WHEN_UNKNOWN = 1.0


class Featurizer:
    def __init__(self, spec: FeatureSpec, hardware: Hardware, bundled: Path | None = None) -> None:
        """`bundled` is a folder that `bundle_backbone` filled, to use in place of the original."""
        self._stream = image_stream(spec)
        # First, so that its process starts while the backbone loads.
        self._decoder = Decoder()
        self._backbone = _load(self._stream, hardware, bundled)
        self._batch_size = samples_per_batch(self._backbone.framing, hardware.device.type)

    def features_of(self, video_id: str, file: Location) -> VideoFeatures:
        """Raises InputError, with the reason, for a file that cannot be decoded."""
        fps = self._stream.fps or _FPS_WHEN_UNKNOWN
        runs = self._decoder.frames(
            file, fps, self._backbone.framing, self._batch_size, keyframes=self._stream.keyframes
        )
        first, vectors, times = next(runs), [], []
        with Progress("Watching", len(sample_times(first.duration_seconds, fps)), "frames") as bar:
            for frames in chain([first], runs):
                vectors.append(self._backbone.embed(frames.pixels))
                times.append(frames.times_seconds)
                bar.advance(len(frames.pixels))
        rows = np.concatenate(vectors), np.concatenate(times)
        return sampled_video(video_id, str(file), first.duration_seconds, self._stream.name, *rows)


def bundle_backbone(spec: FeatureSpec, folder: Path) -> None:
    """Save the spec's backbone in `folder`, less any text tower, so that it needs no download."""
    _load(image_stream(spec), Hardware.choose("cpu", "float32"), None).save(folder)


def image_stream(spec: FeatureSpec) -> StreamSpec:
    if len(spec.streams) > 1 or not spec.streams[0].backbone:
        raise InputError(
            f"raw video cannot be turned into {spec}, since no backbone is named for them. Use "
            "`dvcray predict` on a table, or import the features with --backbone and train again"
        )
    return spec.streams[0]


def backbone_stream(stream: StreamSpec, bundled: Path | None = None) -> tuple[StreamSpec, Framing]:
    """Loads a stream's backbone, and says all that it makes: an imported stream leaves gaps."""
    backbone = _load(stream, Hardware.choose("cpu", "float32"), bundled)
    return _made_by(backbone, stream, bundled), backbone.framing


def _load(stream: StreamSpec, hardware: Hardware, bundled: Path | None) -> Backbone:
    name = str(bundled or stream.backbone)
    backbone = Backbone(name, hardware, stream.revision, stream.image_size)
    made = _made_by(backbone, stream, bundled)
    FeatureSpec((stream,)).require_match(FeatureSpec((made,)), name)
    return backbone


def _made_by(backbone: Backbone, stream: StreamSpec, bundled: Path | None) -> StreamSpec:
    made = backbone.stream_spec(stream.fps or _FPS_WHEN_UNKNOWN)
    made = replace(
        made, name=stream.name, is_optional=stream.is_optional, keyframes=stream.keyframes
    )
    return replace(made, backbone=stream.backbone, revision=stream.revision) if bundled else made
