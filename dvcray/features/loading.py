"""Loads a video's arrays, and gives its rows their times and the video its duration."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TypeVar

import numpy as np

from dvcray.features.arrays import ArrayReader
from dvcray.features.layouts import StreamLayout, VideoArrays
from dvcray.features.record import Stream, VideoFeatures
from dvcray.features.result import UnusableFile
from dvcray.features.spec import FeatureSpec, StreamSpec
from dvcray.features.timestamps import Timestamps, read_frame_rate, read_timestamps

log = logging.getLogger(__name__)

T = TypeVar("T")

_SAMPLE_SIZE = 9
_RATE_TOLERANCE = 0.01


def spec_of(
    layout: Sequence[StreamLayout],
    videos: Collection[VideoArrays],
    backbone: str | None,
    reader: ArrayReader,
) -> FeatureSpec:
    """A stream's width is the commonest of the first few, so one odd file fails alone."""
    streams = []
    for stream in layout:
        having = [video for video in videos if stream.name in video.features]
        widths = Counter(_sample(partial(_width, stream, reader), having))
        # With no readable array, every video is about to fail for its own reason.
        width = max(widths, key=widths.__getitem__, default=1)
        fps = stream.fps
        if rates := _sample(partial(_saved_rate, stream, reader), having):
            # Videos that were sampled at their own frame rates have no rate in common.
            is_shared = math.isclose(min(rates), max(rates), rel_tol=_RATE_TOLERANCE)
            fps = round(float(np.median(rates)), 6) if is_shared else None
            if stream.fps and not math.isclose(stream.fps, rates[0], rel_tol=_RATE_TOLERANCE):
                log.warning(
                    f"The times saved beside the {stream.name} arrays give {rates[0]:.4g} rows a "
                    f"second, and are used in place of --fps {stream.fps:g}"
                )
        streams.append(StreamSpec(stream.name, width, fps, backbone))
    return FeatureSpec(tuple(streams))


def load_video(
    video_id: str,
    arrays: VideoArrays,
    duration_seconds: float | None,
    layout: Sequence[StreamLayout],
    spec: FeatureSpec,
    reader: ArrayReader,
) -> VideoFeatures:
    """Loads a video's arrays. An unknown duration comes from saved times, or from a rate."""
    source = str(arrays.features.get(spec.names[0]) or next(iter(arrays.features.values())))
    if missing := [name for name in spec.names if name not in arrays.features]:
        raise UnusableFile(source, f"the other videos have {', '.join(missing)} features too")
    rows, saved, by_times, by_rate = {}, {}, [], []
    for stream, stream_spec in zip(layout, spec.streams, strict=True):
        array = arrays.features[stream.name]
        rows[stream.name] = reader.load(array)
        num_rows, width = rows[stream.name].shape
        if width != stream_spec.width:
            raise UnusableFile(
                str(array), f"it is {width} wide, and the others are {stream_spec.width}"
            )
        if timestamps := _timestamps(stream, reader, arrays):
            saved[stream.name] = timestamps.times_seconds
            if (num_times := len(timestamps.times_seconds)) != num_rows:
                counts = f"it holds {num_times:,} times, and {array} has {num_rows:,} rows"
                raise UnusableFile(str(arrays.timestamps[stream.name]), counts)
            by_times.append(timestamps.duration_seconds)
        own_fps = timestamps.fps if timestamps else _saved_rate(stream, reader, arrays)
        if fps := own_fps or stream.fps or stream_spec.fps:
            by_rate.append(num_rows / fps)

    duration = duration_seconds or max(filter(None, by_times), default=next(iter(by_rate), None))
    if duration is None:
        raise UnusableFile(source, "its duration is not in the annotations; give --fps")
    streams = {}
    for name, features in rows.items():
        # Models take the rows to span the whole video, so times that were not saved do.
        even = (np.arange(len(features)) + 0.5) * (duration / len(features))
        streams[name] = Stream(features, saved.get(name, even).astype(np.float32))
    return VideoFeatures(video_id, duration, source, streams)


def _sample(measure: Callable[[VideoArrays], T | None], videos: Sequence[VideoArrays]) -> list[T]:
    """The measures of the first few videos that have one."""

    def measures() -> Iterator[T]:
        for video in videos:
            with suppress(UnusableFile):
                if (value := measure(video)) is not None:
                    yield value

    return list(islice(measures(), _SAMPLE_SIZE))


def _width(stream: StreamLayout, reader: ArrayReader, video: VideoArrays) -> int:
    return int(reader.load(video.features[stream.name]).shape[1])


def _timestamps(stream: StreamLayout, reader: ArrayReader, video: VideoArrays) -> Timestamps | None:
    array = video.timestamps.get(stream.name)
    return read_timestamps(array, video.frame_rates.get(stream.name), reader) if array else None


def _saved_rate(stream: StreamLayout, reader: ArrayReader, video: VideoArrays) -> float | None:
    if timestamps := _timestamps(stream, reader, video):
        return timestamps.fps
    array = video.frame_rates.get(stream.name)
    return read_frame_rate(array, reader) if array and stream.has_row_per_frame else None
