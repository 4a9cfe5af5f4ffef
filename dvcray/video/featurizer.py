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
from dvcray.video.repeats import RepeatFinder, Role, fill_skipped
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
        first, finder = next(runs), RepeatFinder()
        count = len(sample_times(first.duration_seconds, fps))
        features = np.empty((count, self._backbone.width), np.float16)
        times, roles = np.empty(count), np.zeros(count, np.int8)
        with Progress("Watching", count, "frames") as progress:
            for frames in chain([first], runs):
                rows = frames.first + np.arange(len(frames.pixels))
                times[rows] = frames.times_seconds
                if self._stream.skips_repeats:
                    roles[rows] = [*map(finder.role_of, frames.pixels)]
                if (is_due := roles[rows] != Role.SKIPPED).any():
                    features[rows[is_due]] = self._backbone.embed(frames.pixels[is_due])
                progress.advance(len(rows))
        if self._stream.skips_repeats:
            fill_skipped(features, roles)
        name = self._stream.name
        return sampled_video(video_id, str(file), first.duration_seconds, name, features, times)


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
    chosen = ("name", "is_optional", "keyframes", "skips_repeats")
    made = replace(made, **{key: getattr(stream, key) for key in chosen})
    return replace(made, backbone=stream.backbone, revision=stream.revision) if bundled else made
